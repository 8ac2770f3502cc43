"""Runs whose workers, servers and simulators crash or hang."""

import json
import os
import re
import signal
import sys

import pytest

import a3c
from tests.helpers import ENDLESS, QUICK, ROOT, lines, steps, summary

slow = pytest.mark.slow
NO_PROBE = "isolate_envs=false"  # the probe would consume a fault that occurs only once


@pytest.mark.parametrize(
    ("fault", "algo", "message"),
    [
        pytest.param("crash", "a2c", "process died", marks=slow),
        pytest.param("hang", "a3c", "env_timeout", marks=slow),
        ("crash", "a3c", "process died"),
        pytest.param("hang", "a2c", "env_timeout", marks=slow),
        pytest.param("raise", "a3c", "the pump is dry", marks=slow),
    ],
)
def test_a_failed_worker_is_replaced_and_the_run_goes_on(command, tmp_path, fault, algo, message):
    out = tmp_path / "run"
    args = json.dumps({"fault": fault, "at": 200, "once": str(tmp_path / "once")})
    words = "env=tests.toys:Faulty", f"env_args={args}", f"algo={algo}", "env_timeout=2"
    run = command("train", *words, "steps=null", "workers=2", NO_PROBE, *QUICK, "--out", out)
    run.until(lambda: [x for x in lines(out) if (x["worker_restarts"], x["workers"]) == (1, 2)])
    reached = steps(out)
    run.until(lambda: steps(out) > reached + 5000)
    os.kill(run.pid, signal.SIGINT)
    run.wait()
    assert summary(out)["worker_restarts"] == 1
    assert re.search(rf"(?s)Worker \d: .*{message}", run.stderr)
    assert "raylet" not in run.stderr


@slow
@pytest.mark.parametrize(
    ("victim", "words"),
    [("ParameterServer", []), ("ParameterServer", ["algo=a2c"]), ("Shard", ["shards=2"])],
)
def test_a_dead_server_is_restored_and_the_run_goes_on(command, tmp_path, victim, words):
    out, run = tmp_path / "run", command(*ENDLESS, *words)
    run.until(lambda: any(line["seconds"] > 5 for line in lines(out)))
    run.actors(victim)[0].kill()
    after = run.until(lambda: [x for x in lines(out) if x["server_restarts"] and x["workers"] == 2])
    assert after[0]["steps"] >= max(x["steps"] for x in lines(out) if x["seconds"] < 1.5)
    reached = steps(out)
    run.until(lambda: steps(out) > reached + 2000)
    os.kill(run.pid, signal.SIGINT)
    run.wait()
    assert (summary(out)["server_restarts"], summary(out)["worker_restarts"]) == (1, 0)


@slow
def test_a_worker_that_hangs_while_the_server_dies_is_still_replaced(command, tmp_path):
    out, once = tmp_path / "run", tmp_path / "once"
    args = json.dumps({"fault": "hang", "at": 200, "once": str(once)})
    words = "env=tests.toys:Faulty", f"env_args={args}", "env_timeout=5", "workers=1", NO_PROBE
    run = command("train", *words, "steps=null", *QUICK, "--out", out)
    run.until(once.exists)
    run.actors("ParameterServer")[0].kill()
    run.until(lambda: steps(out) > 5000)


@slow
@pytest.mark.parametrize("at", [1, 100])
def test_an_environment_that_always_raises_ends_the_run_with_one_traceback(command, at):
    words = "env=tests.toys:Faulty", "env_args.fault=raise", f"env_args.at={at}", "workers=2"
    run = command("train", *words, *QUICK)
    assert run.wait() == 1
    run.leaves_nothing()
    assert run.stderr.count("Traceback") == run.stderr.count('toys.py", line') == 1
    assert "the pump is dry" in run.stderr.rpartition("error: ")[2]


@pytest.mark.slow
def test_used_up_restarts_save_the_run_and_give_the_cause(command, tmp_path):
    words = "env=tests.toys:Faulty", "env_args={fault: reward, at: 300}", "restarts_per_minute=0"
    run = command("train", *words, "workers=1", *QUICK, "--out", "run")
    assert run.wait() == 1
    assert re.search("restarts_per_minute.*worker 0.*reward that is NaN", run.stderr)
    assert summary(tmp_path / "run")["status"] == "failed"
    assert a3c.load(tmp_path / "run").steps > 0


@slow
def test_a_slow_simulator_is_no_hang_and_gets_small_batches(command, tmp_path):
    words = "env=tests.toys:Sleepy", "env_args.wait=2", "env_timeout=3", "steps=16", "workers=2"
    run = command("train", *words, "isolate_envs=false", *QUICK, "--out", "run")
    assert run.wait() == 0, run.stderr
    ended = summary(tmp_path / "run")
    assert (ended["worker_restarts"], ended["steps"], ended["updates"]) == (0, 16, 2)


@slow
def test_a_stalled_server_has_one_gradient_waiting_from_each_worker(command, tmp_path):
    run = command(*ENDLESS, "rollout=4", "envs_per_worker=1")
    run.until(lambda: steps(tmp_path / "run") > 1000)
    (server,), workers = run.actors("ParameterServer"), run.actors("Worker")
    server.suspend()

    def rates():
        return {worker.cmdline()[0].rpartition(", ")[2] for worker in workers}

    run.until(lambda: rates() == {"0/s"}, 20)  # they wait, so nothing piles up
    stalled = len(lines(tmp_path / "run"))
    server.resume()
    run.until(lambda: "0/s" not in rates() and len(lines(tmp_path / "run")) > stalled)
    before, after = lines(tmp_path / "run")[stalled - 1 : stalled + 1]
    assert after["rejected_updates"] - before["rejected_updates"] <= len(workers)


DIE_TWICE_ON_IMPORT = """
import os, sys

def hook(event, arguments):
    if event == "import" and arguments[0] == "torch":
        frame = sys._getframe()
        while frame and frame.f_locals.get("role") != "evaluator":
            frame = frame.f_back
        if frame and not os.path.exists("second"):
            os.mkdir("second" if os.path.exists("first") else "first")
            os.kill(os.getpid(), 9)

sys.addaudithook(hook)
"""


@slow
def test_an_evaluator_that_is_lost_as_it_starts_is_no_fault_of_the_environment(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DIE_TWICE_ON_IMPORT)
    words = "env=CartPole-v1", "steps=100", "workers=1", *QUICK
    run = command("train", *words, env={"PYTHONPATH": f"{ROOT}:{tmp_path}"})
    assert run.wait() == 0, run.stderr
    assert run.stderr.count("The evaluator: Its process died") == 2


ROOM_COMES_LATE = """
import contextlib, threading, ray
from ray._private.node import Node
from ray._private.parameter import RayParams
from a3c.runtime import distributed, interrupts, local_ray, planning

with local_ray.started(num_cpus=0):
    job = planning.plan({"env": "CartPole-v1", "algo": "dqn"}, None, allow_import=False)
    with contextlib.closing(distributed.RayTeam(job, interrupts.Interrupts(), None, "")) as team:
        team._nodes.close()  # so that it has not yet seen the node below
        address = ray.get_runtime_context().gcs_address
        node = Node(RayParams(gcs_address=address, node_ip_address="127.0.0.1", num_cpus=1), False)
        threading.Timer(1, team._nodes._refresh).start()
        print(team.memory())
"""


@slow
def test_a_replay_is_sized_only_once_a_node_has_room(command):
    run = command("-c", ROOM_COMES_LATE, program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert int(run.stdout) > 10**6
