"""Simulators that exit, start child processes or are slow to close, and the cause of a failure."""

import os
import signal
import sys

import psutil
import pytest

import a3c
from a3c.runtime.inline import DirectLink
from tests import simulator_envs as envs
from tests.helpers import QUICK, alive, steps, summary, wait_for

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        ("sys.exit", ["workers=0"], "called exit(0)"),
        ("os._exit", ["workers=0"], "called exit(0)"),
        ("c", ["workers=0"], "calling exit()"),
        ("c", ["workers=0", "isolate_envs=true"], "exited with status 0"),
        pytest.param("sys.exit", ["restarts_per_minute=1"], "called exit(0)", marks=slow),
        pytest.param("c", ["restarts_per_minute=1"], "process died", marks=slow),
    ],
)
def test_simulator_exit_fails_the_run(command, function, settings, message):
    words = "env=tests.simulator_envs:ExitingEnv", f"env_args.function={function}"
    process = command("train", *words, *settings, "envs_per_worker=2", *QUICK)
    assert process.wait() == 1
    assert message in process.stderr.rpartition("error: ")[2]
    process.leaves_nothing()


def test_exit_is_a_failure_in_tabular_runs_and_in_evaluation(train, tmp_path):
    with pytest.raises(a3c.EnvError, match=r"called exit\(0\)"):
        train(env=envs.ExitingEnv, algo="bandit", out=tmp_path / "table")
    assert summary(tmp_path / "table")["status"] == "failed"
    with pytest.raises(a3c.EnvError, match=r"called exit\(0\)"):
        a3c.evaluate(train(env=envs.MatchEnv, steps=100), env=envs.ExitingEnv, episodes=100)


def test_exit_at_import_is_reported(train, tmp_path, monkeypatch):
    (tmp_path / "exits_at_import.py").write_text("raise SystemExit(0)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(a3c.UsageError, match="Importing 'exits_at_import' failed"):
        train(env="exits_at_import:Env")


@pytest.mark.parametrize(
    "settings",
    [
        ["workers=0", "envs_per_worker=2"],
        ["workers=0", "envs_per_worker=2", "isolate_envs=true"],
        pytest.param(["algo=bandit"], marks=slow),
        pytest.param(["envs_per_worker=2", "isolate_envs=true"], marks=slow),
    ],
)
def test_no_child_process_survives_sigkill(command, tmp_path, settings):
    words = "env=tests.simulator_envs:ParentEnv", "steps=1e9", *settings, *QUICK
    process = command("train", *words, "--out", "run")
    process.until(lambda: steps(tmp_path / "run") > 100)
    pids = [int(path.name.removeprefix("child-")) for path in tmp_path.glob("child-*")]
    children = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]
    assert sum(map(alive, children)) >= 6
    os.kill(process.pid, signal.SIGKILL)
    wait_for(lambda: not any(map(alive, children)), 15)
    process.leaves_nothing()


SCRIPT_WITH_OWN_CHILD = """
import subprocess, a3c
from tests.simulator_envs import MatchEnv

def start_child(line):
    print(subprocess.Popen(["sleep", "300"]).pid)
    return True

a3c.train(env=MatchEnv, workers=0, metrics_seconds=0.01, callback=start_child)
"""


def test_child_process_of_the_script_is_left_alone(command):
    process = command("-c", SCRIPT_WITH_OWN_CHILD, program=[sys.executable])
    assert process.wait() == 0, process.stderr
    child = psutil.Process(int(process.stdout.split()[0]))
    with pytest.raises(psutil.TimeoutExpired):
        child.wait(1.5)


def test_internal_error_during_a_batch_step_is_not_an_env_error(train, monkeypatch):
    def fail(*args):
        raise AttributeError("a fault in the heartbeat")

    monkeypatch.setattr("a3c.runtime.worker.PULSE_SECONDS", -1)
    monkeypatch.setattr(DirectLink, "pulse", fail)
    with pytest.raises(AttributeError, match="a fault in the heartbeat"):
        train(env=envs.MatchEnv)


@slow
def test_close_that_takes_over_a_minute_completes(command, tmp_path):
    env_args = f"env_args={{seconds: 0, close_seconds: 33, directory: {tmp_path}}}"
    words = "env=tests.simulator_envs:SlowLifecycleEnv", env_args, "isolate_envs=false"
    process = command("train", *words, "workers=1", "envs_per_worker=2", "steps=500", *QUICK)
    assert process.wait(200) == 0, process.stderr
    assert len([*tmp_path.glob("closed-*")]) == 3
