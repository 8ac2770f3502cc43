"""The batch plan on real Ray: many workers, rollout threads, combiners and nodes that join."""

import sys

import pytest

import a3c
from tests.helpers import QUICK, lines, newest, summary

JOINING_NODE = """
import time, psutil, ray, a3c
from ray._private.node import Node
from ray._private.parameter import RayParams
from a3c.runtime import local_ray

def add_node(cpu_count):
    address = ray.get_runtime_context().gcs_address
    options = RayParams(gcs_address=address, node_ip_address="127.0.0.1", num_cpus=cpu_count)
    return Node(options, head=False)

def list_combiners():
    children = psutil.Process().children(recursive=True)
    return [each for each in children if each.name().startswith("ray::Gradient")]

def iterate_events():
    nodes.append(add_node(2))
    while line["workers"] < 4 or not list_combiners() or "batch_size" not in line:
        yield
    (killed, *_), updates = list_combiners(), line["updates"]
    killed.kill()
    while len(set(list_combiners()) - {killed}) < 2 or line["updates"] < updates + 300:
        yield

def handle_metrics(new_line):
    global line
    line = new_line
    return next(events, True)

with local_ray.started(num_cpus=0):
    nodes, events = [add_node(2)], iterate_events()
    while "CPU" not in ray.cluster_resources():
        time.sleep(0.1)
    a3c.train(**SETTINGS, workers=4, steps=None, out="run", callback=handle_metrics)
"""

SPARE_CPUS = """
import a3c
from a3c.runtime import local_ray

with local_ray.started(num_cpus=5):
    settings = {"env": "tests.toys:Sleepy", "env_args.wait": 0.1, "evaluation.episodes": 0}
    a3c.train(settings, steps=1500, out="run")
"""


@pytest.mark.slow
def test_waiting_simulator_is_stepped_by_threads_and_learned(command, tmp_path):
    words = "env=tests.simulator_envs:DelayEnv", "env_args.delay=sleeping", "steps=8000"
    run = command("train", *words, "workers=2", *QUICK, "--out", "run")
    assert run.wait() == 0, run.stderr
    run.leaves_nothing()
    config = newest(tmp_path / "run").config
    assert config.isolate_envs and config.rollout_threads > 1
    assert max(line["workers"] for line in lines(tmp_path / "run")) == 2
    assert summary(tmp_path / "run")["best"]["return_mean"] == 8


@pytest.mark.slow
def test_failure_in_one_thread_replaces_the_worker(command, tmp_path):
    words = "env=tests.simulator_envs:RandomFailureEnv", "rollout_threads=4", "steps=null"
    run = command("train", *words, "workers=1", *QUICK, "--out", "run")
    run.until(lambda: "Worker 0: The environment raised" in run.stderr)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"algo": "a3c"}, {"algo": "dqn", "shards": 2}])
def test_plan_follows_a_joining_node_and_a_combiner_is_replaced(command, tmp_path, settings):
    settings = settings | {"env": "CartPole-v1", "metrics_seconds": 0.5, "dashboard": False}
    run = command("-c", f"SETTINGS = {settings}\n{JOINING_NODE}", program=[sys.executable])
    assert run.wait(240) == 0, run.stderr
    assert "now planned for 4 worker(s) x 4 environment(s)" in run.stderr
    assert "gradients_per_update: 2" in (tmp_path / "run" / "config.yaml").read_text()
    assert summary(tmp_path / "run")["worker_restarts"] == 0


@pytest.mark.slow
def test_automatic_workers_are_fewer_than_the_cpus_if_those_suffice(command, tmp_path):
    run = command("-c", SPARE_CPUS, program=[sys.executable])
    assert run.wait(240) == 0, run.stderr
    worker_count = newest(tmp_path / "run").config.workers
    assert f"Using {worker_count} of 5 possible workers" in run.stderr
    assert max(line["workers"] for line in lines(tmp_path / "run")) == worker_count < 5


@pytest.mark.slow
def test_16_workers_learn_pendulum(command, tmp_path):
    run = command("train", "env=Pendulum-v1", "steps=4e5", "workers=16", "--out", "run")
    assert run.wait(900) == 0, run.stderr
    assert max(line["workers"] for line in lines(tmp_path / "run")) == 16
    assert a3c.evaluate(tmp_path / "run").return_mean > -400


def test_resumed_run_keeps_its_plan_automatic(train):
    run = train(env="CartPole-v1")
    resumed = train(out=run.path, resume=True, steps=2000, envs_per_update=4)
    assert (run.config.envs_per_worker, resumed.config.envs_per_worker) == (8, 4)
