"""Whole runs in real processes, in which nothing goes wrong."""

import re
import sys

import psutil
import pytest

import a3c
from tests.helpers import QUICK, lines, newest, summary

slow = pytest.mark.slow


def test_cartpole_is_solved_quietly(command, tmp_path):
    run = command("train", "cartpole", "--out", "run")
    assert run.wait() == 0, run.stderr
    run.leaves_nothing()
    assert run.stdout.startswith("solved")
    for line in run.stderr.splitlines():
        assert re.match(r"Ray dashboard|Training a3c|[\d,]+ steps  ", line), line
    assert a3c.evaluate(tmp_path / "run").return_mean >= 450  # 475, less other episodes' noise


TWO_NODES = """
import time, ray, a3c
from ray._private.node import Node
from ray._private.parameter import RayParams
from a3c.runtime import local_ray

with local_ray.started(num_cpus=0):
    address = ray.get_runtime_context().gcs_address
    options = RayParams(gcs_address=address, node_ip_address="127.0.0.1", num_cpus=3)
    node = Node(options, head=False)
    while "CPU" not in ray.cluster_resources():
        time.sleep(0.1)
    a3c.train("a/config.yaml", out="b")
    a3c.train("a/config.yaml", out="c", shards=3)
    assert sum(each["Alive"] for each in ray.nodes()) == 2
"""


@slow
@pytest.mark.parametrize(
    "words",
    [
        "env=Pendulum-v1 algo=a2c steps=2e4",
        "env=CartPole-v1 algo=double-dqn synchronous=true steps=6e3",
    ],
)
def test_a_synchronous_run_repeats_on_another_node_and_sharded(command, tmp_path, words):
    run = command("train", *words.split(), "workers=3", *QUICK, "--out", "a")
    assert run.wait() == 0, run.stderr
    run = command("-c", TWO_NODES, program=[sys.executable])
    assert run.wait(300) == 0, run.stderr
    assert "3 shards" in run.stderr
    first, *others = (newest(tmp_path / name).snapshot for name in "abc")
    for other in others:
        assert first.counters == other.counters
        assert first.weights.tobytes() == other.weights.tobytes()
    assert {line.get("staleness_max", 0) for line in lines(tmp_path / "a")} == {0}


@slow
def test_workers_that_wait_may_outnumber_the_cores(command, tmp_path):
    words = "env=tests.toys:Sleepy", "env_args.wait=0.01", "steps=null", "workers=8"
    run = command("train", *words, *QUICK, "--out", "run")
    run.until(lambda: any(line["workers"] == 8 for line in lines(tmp_path / "run")))
    assert len(run.actors("Worker")) == 8


@slow
def test_every_instance_is_closed_though_that_is_slow(command, tmp_path):
    words = "env=tests.toys:Outside", f"env_args.folder={tmp_path}", "env_args.close_wait=1.5"
    assert command("train", *words, "workers=1", "steps=500", *QUICK).wait() == 0
    assert len(list(tmp_path.glob("closed-*"))) == 9


@slow
def test_the_solving_policy_is_loaded_though_training_ran_far_ahead(command, tmp_path):
    words = "env=tests.toys:SlowToEvaluate", "stop_return=5", "steps=null", "workers=1"
    assert (
        command("train", *words, "rollout=8", "envs_per_worker=8", *QUICK, "--out", "run").wait()
        == 0
    )
    ended = summary(tmp_path / "run")
    assert 2 * a3c.load(tmp_path / "run").steps == 2 * ended["best"]["steps"] < ended["steps"]


SMALL_PONG = "env=ALE/Pong-v5", "envs_per_worker=2", "rollout=2"


@slow
@pytest.mark.parametrize(
    ("words", "first"),
    [(["env=CartPole-v1"], 2_000), ([*SMALL_PONG, "optimizer=adam"], 2_000), (SMALL_PONG, 300)],
)
def test_memory_does_not_grow_with_updates(command, tmp_path, words, first):
    often = "metrics_seconds=0.5", "checkpoint_seconds=1"  # so that both happen before and after
    run = command("train", *words, "steps=null", *often, "--out", "run")

    def memory_at(updates):
        def reached():
            return any(line["updates"] >= updates for line in lines(tmp_path / "run")[-1:])

        run.until(reached, 900)
        ours = [psutil.Process(run.pid), *run.actors("Worker"), *run.actors("ParameterServer")]
        return {process: process.memory_info().rss for process in ours + run.actors("Evaluator")}

    early, late = memory_at(first), memory_at(10 * first)
    growth = {f"{p.name()} {p.pid}": round(late[p] / early[p], 3) for p in early}
    print(growth)
    assert max(growth.values()) <= 1.1
