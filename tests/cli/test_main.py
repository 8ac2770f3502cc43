import json
import os
import pty
import subprocess
import sys

import pytest

from tests.helpers import ROOT

MODULE = """
import gymnasium as gym
from tests.toys import Counter
print("a module that talks")
gym.register("Mine-v0", entry_point=Counter)
"""


@pytest.mark.slow
def test_a_module_in_the_current_folder_trains_and_needs_leave_to_be_replayed(command, tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    a3c = {"program": [os.path.join(os.path.dirname(sys.executable), "a3c")]}
    words = "env=mine:Mine-v0", "steps=1e3", "workers=1", "dashboard=false"
    assert command("train", *words, **a3c).wait() == 0
    (run,) = (tmp_path / "runs").iterdir()
    refused = command("eval", run, **a3c)
    assert refused.wait() == 2
    assert "--allow-import" in refused.stderr
    allowed = command("eval", run, "--allow-import", "--json", "--episodes", 3, **a3c)
    assert allowed.wait() == 0
    want = {"return_mean": 5, "return_std": 0, "episodes": 3, "returns": [5, 5, 5]}
    assert {key: json.loads(allowed.stdout)[key] for key in want} == want


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "cartpol"], "'cartpole'"),
        (["train", "cartpole", "stesp=1"], "'steps'"),
        (["train", "env=CartPol-v1"], "'CartPole-v1'"),
        (["train", "CartPole-v1"], "env=CartPole-v1"),
        (["train", "cartpole", "lr", "1"], "KEY=VALUE"),
        (["train", "cartpole", "--steps", "1000"], "steps=VALUE"),
        (["sweep", "cartpole", "--envs-per-worker=1,2"], "envs_per_worker=VALUE"),
        (["train", "cartpole", "--resume"], "--out"),
        (["eval", "nowhere"], "no run"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2_before_ray_starts(command, tmp_path, words, message):
    run = command(*words)
    assert run.wait() == 2
    (line,) = run.stderr.splitlines()
    assert message in line
    assert not list(tmp_path.glob("runs/*"))


def test_list_shows_presets_and_methods_without_heavy_imports(command):
    run = command("list", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert run.wait() == 0
    assert {"cartpole", "pong", "a3c", "a2c"} <= set(run.stdout.split())
    assert "maxent-irl" in run.stdout.partition("Imitation (")[2].partition("Tabular")[0]
    assert not {"torch", "ray", "gymnasium"} & set(run.stderr.split())


def test_a_terminal_gets_a_live_display(tmp_path):
    screen, terminal = pty.openpty()
    words = "env=CartPole-v1", "workers=0", "max_seconds=0.5", "metrics_seconds=0.1"
    env = {"TERM": "xterm", "COLUMNS": "100", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "a3c", "train", *words]
    subprocess.run(command, stderr=terminal, cwd=tmp_path, env=env, check=True)
    os.set_blocking(screen, False)
    shown = os.read(screen, 1 << 16).decode()
    assert shown.count("steps/s") > 2
    assert all(part in shown for part in ("\x1b[2K", "return", "left"))
