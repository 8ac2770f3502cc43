"""Runs in real processes that are interrupted or killed."""

import os
import signal

import numpy as np
import psutil
import pytest

import a3c
from a3c.runs.directory import RunDirectory
from tests.helpers import ENDLESS, QUICK, alive, lines, newest, steps, summary

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("number", "send"),
    [
        pytest.param(signal.SIGINT, os.killpg, marks=slow),
        (signal.SIGTERM, os.killpg),
        pytest.param(signal.SIGINT, os.kill, marks=slow),
        pytest.param(signal.SIGTERM, os.kill, marks=slow),
    ],
)
def test_a_signal_writes_a_checkpoint_and_leaves_nothing(command, tmp_path, number, send):
    out, run = tmp_path / "run", command(*ENDLESS)
    run.until(lambda: any(line["seconds"] > 2.5 for line in lines(out)))
    reached = steps(out)
    assert run.family()
    send(run.pid, number)
    assert run.wait(30) == 128 + number, run.stderr
    run.leaves_nothing()
    assert summary(out)["status"] == "interrupted"
    ray_was_killed_too = (number, send) == (signal.SIGTERM, os.killpg)
    assert newest(out).snapshot.counters.steps >= (1 if ray_was_killed_too else reached)
    assert "Traceback" not in run.stderr


@slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("processes", [3, 9])
def test_a_signal_during_start_up_leaves_nothing(command, number, processes):
    run = command(*ENDLESS)
    run.until(lambda: len(run.family()) >= processes)
    os.kill(run.pid, number)
    assert run.wait(30) in (128 + number, -number), run.stderr
    run.leaves_nothing()
    assert "Traceback" not in run.stderr


@pytest.mark.slow
def test_after_kill_9_nothing_is_left_and_resume_goes_on(command, tmp_path):
    out = tmp_path / "run"
    words = "train", "env=tests.toys:Outside", f"env_args.folder={tmp_path}", *QUICK, "--out", out
    run = command(*words, "steps=null", "checkpoint_seconds=0.1", "envs_per_worker=2", "--resume")
    run.until(lambda: steps(out) > 5000)
    pids = [int(path.name[6:]) for path in tmp_path.glob("child-*")]
    children = [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]  # not the probe's
    assert run.family()
    os.kill(run.pid, signal.SIGKILL)
    run.leaves_nothing()
    assert children
    assert not any(map(alive, children))
    saved = newest(out).snapshot.counters.steps
    assert saved > 0

    again = command(*words, f"steps={saved + 20_000}", "workers=2", "--resume")
    assert again.wait() == 0, again.stderr
    again.leaves_nothing()
    assert (summary(out)["resumed_from_step"], summary(out)["status"]) == (saved, "finished")
    closed = {path.name for path in tmp_path.glob("closed-*")}
    assert closed >= {f"closed-{index}" for index in range(5)}


@slow
def test_kill_9_at_random_moments_never_loses_the_run(command, tmp_path):
    out, rng, saved = tmp_path / "run", np.random.default_rng(0), 0
    for _ in range(10):
        words = "env=CartPole-v1", "steps=null", "workers=0", "checkpoint_seconds=0.001"
        run = command("train", *words, "evaluation.episodes=0", "--out", out, "--resume")
        run.until(lambda run=run: "in " in run.stderr)
        with pytest.raises(Exception, match="timed out"):
            run.wait(rng.uniform(0, 1))
        os.kill(run.pid, signal.SIGKILL)
        run.wait()
        for folder in RunDirectory(out).checkpoints():
            a3c.load(out / folder)
        if found := RunDirectory(out).newest(optimizer=True):
            assert found[1].snapshot.counters.steps >= saved
            saved = found[1].snapshot.counters.steps
    assert saved > 0
