"""Whole sweeps in real processes, with real signals."""

import json
import os
import re
import signal
import sys

import pytest

import a3c
from a3c.runs.directory import RunDirectory
from tests.helpers import contents, lines, summary

PAYS = "sweep", "env=tests.sweeps.toys:Pays", "evaluation.episodes=0", "optimizer=adam"
slow = pytest.mark.slow


@pytest.mark.slow
def test_a_sweep_survives_failures_stops_the_weak_and_ranks_the_rest(command, tmp_path):
    out, note = tmp_path / "sweep", tmp_path / "processes"
    amounts = "env_args.amount=grid(crash,raise,5,7,1)", f"env_args.note={note}", "seed=0,1"
    words = "metrics_seconds=0.001", f"env_args.gate={tmp_path}/gate", "rollout=2"
    words += "steps=32", "envs_per_worker=1", "early_stop=true", "parallel=1"
    words += ("isolate_envs=false",)  # so that a crash ends the runner itself
    run = command(*PAYS, *amounts, *words, "--out", out)
    assert run.wait(300) == 0, run.stderr
    run.leaves_nothing()
    ranking = json.loads((out / "ranking.json").read_text())["ranking"]
    assert [(each["mean"], each["statuses"]) for each in ranking] == [
        (7, ["finished"] * 2),
        (5, ["finished"] * 2),
        (1, ["stopped early", "skipped"]),
        *[(None, ["failed"] * 2)] * 2,
    ]
    assert summary(out / "005-seed-0")["steps"] < 32
    assert "the pump is dry" in run.stderr and "process died" in run.stderr
    assert re.search(r"1 +7 ± 0 +2 finished +env_args.amount=7\n", run.stdout)
    assert "amount: 7" in (out / "best.yaml").read_text()
    assert len(set(note.read_text().split())) == 3  # one runner, and one more after each crash
    a3c.load(ranking[0]["runs"][0])

    report = command("report", out, "--out", "page.html")
    assert report.wait() == 0, report.stderr
    assert "the pump is dry" in (tmp_path / "page.html").read_text()


@slow
def test_a_simulator_that_hangs_fails_its_trial_alone(command, tmp_path):
    words = "env_args.amount=grid(hang,2)", "env_timeout=3", "steps=32", "parallel=1"
    run = command(*PAYS, *words, "--out", "sweep")
    assert run.wait(200) == 0, run.stderr
    run.leaves_nothing()
    assert "env_timeout=3" in summary(tmp_path / "sweep/001-seed-0")["reason"]
    assert run.stderr.count("failed:") == 1 and "best: env_args.amount=2" in run.stdout


@slow
def test_without_early_stop_the_stopped_trials_use_the_rest_of_their_time(command, tmp_path):
    words = "env_args.amount=grid(2,1)", "max_seconds=2", "metrics_seconds=0.05", "parallel=1"
    for early_stop, table in ("true", "1 stopped early"), ("false", "1 finished"):
        run = command(*PAYS, *words, f"early_stop={early_stop}", "--out", "sweep")
        assert run.wait(200) == 0, run.stderr
        assert re.search(rf"{table} +env_args.amount=1", run.stdout)
    resumed = summary(tmp_path / "sweep/002-seed-0")
    assert resumed["resumed_from_step"] and resumed["reason"] == "max_seconds"


@slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_after_a_stop_the_same_command_goes_on(command, tmp_path, stop):
    words = "env_args.amount=grid(1,2,3)", f"env_args.gate={tmp_path}/gate", "parallel=1"
    words += "steps=8000", "metrics_seconds=0.1", "checkpoint_seconds=0.1", "rollout=4"
    (tmp_path / "gate-1").touch()
    run = command(*PAYS, *words)
    (second,) = run.until(lambda: list(tmp_path.glob("runs/*/002-seed-0")), 200)
    run.until(lambda: len(lines(second)) > 2 and len(RunDirectory(second).checkpoints()) > 2)
    (os.kill if stop == signal.SIGKILL else os.killpg)(run.pid, stop)
    assert run.wait() == (-stop if stop == signal.SIGKILL else 128 + stop), run.stderr
    run.leaves_nothing()
    assert "Traceback" not in run.stderr
    if stop == signal.SIGINT:
        assert summary(second)["status"] == "interrupted"
    first = contents(second.with_name("001-seed-0"))

    for amount in 2, 3:
        (tmp_path / f"gate-{amount}").touch()
    run = command(*PAYS, *words)
    assert run.wait(200) == 0, run.stderr
    assert "best: env_args.amount=3" in run.stdout
    assert contents(second.with_name("001-seed-0")) == first
    assert summary(second)["resumed_from_step"] > 0 and summary(second)["steps"] >= 8000

    again = command(*PAYS, *words, "mode=min", "--out", second.parent)
    assert again.wait() == 0, again.stderr
    assert "best: env_args.amount=1" in again.stdout and "Running" not in again.stderr


@slow
def test_a_trial_gets_all_its_workers_and_an_id_that_only_the_caller_registered(command, tmp_path):
    script = """
import a3c, gymnasium
from tests.sweeps.toys import Pays
gymnasium.register("OnlyHere-v0", lambda: Pays())
a3c.sweep(env="OnlyHere-v0", algo="a2c", workers=[1, 3], envs_per_worker=8, steps=2000, out="sweep")
"""
    run = command("-c", script, program=[sys.executable])
    assert run.wait(400) == 0, run.stderr
    updates = [summary(tmp_path / f"sweep/00{n}-seed-0")["updates"] for n in (1, 2)]
    assert updates[0] > 2.5 * updates[1]  # so each update had a gradient from all three


HEAD = """
import time, ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from a3c.runtime import local_ray

with local_ray.started(num_cpus=0):
    address = ray.get_runtime_context().gcs_address
    node = Node(RayParams(gcs_address=address, node_ip_address="127.0.0.1", num_cpus=1), head=False)
    while "CPU" not in ray.cluster_resources():
        time.sleep(0.1)
    print(address, flush=True)
    time.sleep(600)
"""


@slow
def test_on_a_cluster_of_one_cpu_every_trial_ends_in_the_callers_folder(command, tmp_path):
    head = command("-c", HEAD, program=[sys.executable])
    address = head.until(lambda: head.stdout.strip())
    words = "algo=ppo,a3c", "steps=500", "--address", address, "--out", "sweep"
    run = command(*PAYS, *words, env={"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"})
    assert run.wait(400) == 0, run.stderr
    for trial in "001-seed-0", "002-seed-0":
        assert summary(tmp_path / "sweep" / trial)["status"] == "finished", run.stderr
        assert RunDirectory(tmp_path / "sweep" / trial).settings()["workers"] == 1
    assert head.process.poll() is None


@slow
def test_trials_isolate_instances_that_share_state(command, tmp_path):
    words = "env=tests.simulator_envs:SingleInstanceEnv", "algo=a3c,dqn", "steps=4000", "parallel=1"
    process = command("sweep", *words, "--out", "sweep")
    assert process.wait(300) == 0, process.stderr
    process.leaves_nothing()
    for trial in "001-seed-0", "002-seed-0":
        assert summary(tmp_path / "sweep" / trial)["best"]["return_mean"] == 8
