"""What a run of any method promises: its files, its stop rules, resuming, and Ray."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.baselines import curves, memory
from a3c.runs.directory import RunDirectory
from tests.helpers import lines, newest, summary

LAKE = {"env": "FrozenLake-v1", "algo": "q-learning"}


def untimed(run):
    return [{k: v for k, v in line.items() if "second" not in k} for line in lines(run)]


def assert_same_state(one, other):
    mine, theirs = (newest(run).snapshot.optimizer for run in (one, other))
    for name in mine:
        if name.startswith(("pairs", "states/value", "states/count", "runs")):
            np.testing.assert_array_equal(mine[name], theirs[name], name)


@pytest.mark.parametrize("steps", [1500, 10**6])
def test_the_curve_has_hundreds_of_lines_and_an_interval(job, steps):
    found = lines(job(**LAKE, steps=steps, runs=3))
    assert 300 < len(found) <= 1000 and found[-1]["steps"] == steps
    assert (np.diff([[x["steps"], x["seconds"]] for x in found], axis=0) > 0).all()
    assert all(x["return_low"] <= x["return_mean"] <= x["return_high"] for x in found[100:])


@pytest.mark.parametrize(("count", "quantile"), [(2, 12.706), (6, 2.571), (31, 2.042)])
def test_the_interval_is_students(count, quantile):
    figures = np.random.default_rng(0).normal(1e6, 1, count)
    mean, half = curves.averaged(np.append(np.nan, figures)[:, None] - [0, 1e6])
    assert mean[0] == pytest.approx(figures.mean())
    assert half == pytest.approx(quantile * figures.std(ddof=1) / count**0.5, rel=1e-3)


def test_a_seed_fixes_the_result_and_the_stored_config_repeats_it(job):
    one, other = (job(**LAKE, steps=2000, runs=4, seed=seed) for seed in (1, 2))
    assert untimed(job(Path(one.path, "config.yaml"))) == untimed(one) != untimed(other)
    assert len(set(newest(one).snapshot.optimizer["runs/random"])) == 4
    alone = job(**LAKE, steps=2000, seed=1)
    np.testing.assert_array_equal(newest(alone).snapshot.weights, newest(one).snapshot.weights)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "Taxi-v3", "algo": "sarsa"},
        {"env": "Taxi-v3", "algo": "monte-carlo", "exploration": "recency"},
        {"env": "FrozenLake-v1", "algo": "dyna-q", "table.episodes": 300},
        {"env": "a3c/Testbed-v0", "algo": "bandit"},
    ],
    ids=lambda settings: settings["algo"],
)
def test_a_stopped_run_resumes_to_the_very_same_result(job, settings):
    whole = job(**settings, steps=20_000, runs=3)
    part = job(**settings, steps=20_000, runs=3, callback=lambda line: line["steps"] > 500)
    assert part.summary["reason"] == "callback" and part.summary["steps"] < 600
    rest = job(out=part, resume=True)
    assert rest.summary["resumed_from_step"] == part.summary["steps"]
    assert untimed(rest) == untimed(whole)
    assert_same_state(rest, whole)
    assert job(out=part, resume=True).summary == rest.summary


def test_steps_end_a_run_whose_episodes_do_not(job):
    run = job("thrun", exploration="uniform", runs=20, steps=3000)
    assert run.summary["reason"] == "steps" and run.summary["steps"] <= 3000
    rest = job(out=run, resume=True, steps=None)
    assert (
        rest.summary["length_mean"]
        == job("thrun", exploration="uniform", runs=20).summary["length_mean"]
    )


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1"])
def test_max_seconds_ends_an_endless_run_with_a_curve(job, env):
    run = job(env=env, algo="q-learning", steps=None, max_seconds=0.3)
    assert run.summary["reason"] == "max_seconds"
    assert len(lines(run)) > 50 and lines(run)[-1]["steps"] == run.summary["steps"]


def test_stop_return_is_met_by_the_saved_policy(job):
    settings = {"env": "CliffWalking-v1", "evaluation": {"episodes": 2, "max_steps": 50}}
    run = job(**settings, algo="q-learning", stop_return=-13)
    assert run.summary["status"] == "solved" and run.summary["steps"] < 10**5
    assert run.summary["best"]["return_mean"] == a3c.evaluate(run).return_mean == -13
    missed = job(**settings, algo="q-learning", stop_return=-12, steps=10**4)
    assert missed.summary["status"] == "finished"


def test_init_from_starts_from_an_earlier_table_and_its_bins(job):
    planned = job(env="Taxi-v3", algo="value-iteration")
    assert job(env="Taxi-v3", algo="sarsa", init_from=planned, steps=500).summary["return_mean"] > 2
    pole = {"env": "CartPole-v1", "algo": "q-learning", "steps": 10}
    first = job(**pole, table={"bins": 3, "low": [-1] * 4, "high": [1] * 4})
    assert job(**pole, init_from=first).config.table == first.config.table
    with pytest.raises(a3c.UsageError, match=r"another table\.bins"):
        job(**pole, init_from=first, table={"bins": 4})
    with pytest.raises(a3c.UsageError, match="no start for q-learning"):
        job(**pole, init_from=Path(__file__).parents[1] / "runs/format-1")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model.hidden": [8]}, "no use for model.hidden"),
        ({"table.sigma": 2}, "epsilon-greedy has no use for table.sigma"),
        ({"lr_schedule": "linear"}, "no use for lr_schedule"),
        ({"algo": "bandit", "gamma": 0.5}, "no use for gamma"),
        ({"algo": "value-iteration", "runs": 2}, "no use for runs"),
        ({"lr": 2}, "at most 1"),
        ({"runs": 10**6, "env": "Taxi-v3"}, "GiB; the limit is 2"),
        ({"table.bins": 4}, "0 Box numbers"),
        ({"env": "CartPole-v1", "table.bins": 1000}, "the limit is 20,000,000"),
        ({"env": "MountainCar-v0", "table.low": [1, 1], "table.high": [0, 2]}, "must be below"),
        ({"env": "Pendulum-v1"}, "discrete actions"),
        ({"env": "ALE/Pong-v5"}, "Atari"),
    ],
)
def test_a_mistake_is_refused_by_name(job, settings, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        job(**LAKE | settings)


@pytest.mark.parametrize("change", [{"runs": 2}, {"seed": 1}, {"exploration": "boltzmann"}])
def test_a_resumed_run_keeps_what_its_tables_rest_on(job, change):
    with pytest.raises(a3c.UsageError, match=next(iter(change))):
        job(out=job(**LAKE, steps=10), resume=True, steps=20, **change)


def test_a_checkpoint_cannot_send_a_kernel_out_of_bounds(job):
    stored = newest(job(**LAKE, steps=10))
    tensors = stored.snapshot.optimizer
    like = memory.blank(stored.config, (16, 4), None, tensors["points/"].shape[2])
    memory.from_tensors(tensors, like)
    with pytest.raises(a3c.UsageError, match="do not fit"):
        memory.from_tensors(tensors | {"runs/state": np.array([17])}, like)


@pytest.mark.parametrize(
    ("fault", "cause"), [(lambda: 1 / 0, "ZeroDivision"), (lambda: np.nan, "NaN")]
)
def test_a_failing_environment_is_named_and_the_run_is_saved(job, tmp_path, fault, cause):
    def make():
        calls = iter(range(10**6))
        env = gym.make("FrozenLake-v1")
        return gym.wrappers.TransformReward(env, lambda x: x if next(calls) < 77 else fault())

    with pytest.raises(a3c.EnvError, match=cause):
        job(env=make, algo="sarsa", out=tmp_path / "run")
    assert summary(tmp_path / "run")["status"] == "failed"
    assert newest(tmp_path / "run").snapshot.counters.steps == 77


LIGHT = """
import sys, a3c
run = a3c.train(env="FrozenLake-v1", algo="q-learning", steps=1e5, runs=3, out="run")
a3c.load(run).act(0), a3c.evaluate(run), a3c.train("gridworld", out="plan")
print(sorted({"torch", "ray"} & set(sys.modules)))
"""


def test_a_small_job_imports_neither_torch_nor_ray(command):
    run = command("-c", LIGHT, program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert run.stdout == "[]\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_loses_nothing_that_resuming_does_not_redo(command, job, tmp_path, number):
    out = tmp_path / "run"
    words = "env=Taxi-v3", "algo=dyna-q", "steps=null", "checkpoint_seconds=0.2", "--out", out
    run = command("train", *words)
    run.until(lambda: any(not x.endswith("step-0") for x in RunDirectory(out).checkpoints()))
    run.process.send_signal(number)
    assert run.wait() == (130 if number == signal.SIGINT else -9), run.stderr
    steps = newest(out).snapshot.counters.steps
    if number == signal.SIGINT:
        assert (summary(out)["status"], summary(out)["steps"]) == ("interrupted", steps)
    rest = job(out=out, resume=True, steps=steps + 1000)
    assert (np.diff([line["steps"] for line in lines(rest)]) > 0).all()
    assert_same_state(rest, job(env="Taxi-v3", algo="dyna-q", steps=steps + 1000))


SPLIT = {
    "pulls": {"env": "a3c/Testbed-v0", "algo": "bandit", "steps": 300},
    "maze": {"env": "a3c/DynaMaze-v0", "algo": "dyna-q", "table.episodes": 5},
    "cards": {"env": "Blackjack-v1", "algo": "monte-carlo", "steps": 300},
}
ON_RAY = """
import json, os, signal, sys, gymnasium as gym, a3c
from a3c.runtime import local_ray

driver = os.getpid()

def die_once(reward):
    if os.getpid() != driver and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return reward

def mortal():
    return gym.wrappers.TransformReward(gym.make("Blackjack-v1"), die_once)

with local_ray.started(num_cpus=2):
    for name, settings in json.loads(sys.argv[1]).items():
        settings |= {"env": mortal, "isolate_envs": False} if name == "cards" else {}
        a3c.train(settings, runs=7, workers=3 if name == "maze" else 2, out=name)
"""


@pytest.mark.slow
def test_the_result_is_the_same_on_ray_though_a_task_dies(command, job, tmp_path):
    here = {name: job(settings, runs=7) for name, settings in SPLIT.items()}
    run = command("-c", ON_RAY, json.dumps(SPLIT), program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert run.stderr.count("Ray task(s)") == 3 and (tmp_path / "died").exists()
    for name, local in here.items():
        assert untimed(tmp_path / name) == untimed(local)
        assert_same_state(tmp_path / name, local)


@pytest.mark.slow
def test_a_long_job_moves_to_ray_and_ctrl_c_leaves_nothing(command, tmp_path):
    out = tmp_path / "run"
    words = "env=Taxi-v3", "algo=sarsa", "runs=4", "steps=1e11", "dashboard=false"
    run = command("train", *words, "--out", out)
    run.until(lambda: "Ray task(s)" in run.stderr)
    run.until(lambda: any(line["steps"] > 2e7 for line in lines(out)))
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait() == 130, run.stderr
    run.leaves_nothing()
    assert summary(out)["steps"] == newest(out).snapshot.counters.steps > 2e7


JOINING = """
import subprocess, sys, ray
from a3c.runtime import local_ray

with local_ray.started(num_cpus=2):
    words = "train", "dyna-maze", "runs=7", "--address", ray.get_runtime_context().gcs_address
    for more in (["--out", "run"], ["resources.cpus=3", "wait_seconds=1"]):
        print("status", subprocess.run([sys.executable, "-m", "a3c", *words, *more]).returncode)
"""


@pytest.mark.slow
def test_a_cluster_is_joined_and_one_with_no_room_is_refused(command, job, tmp_path):
    run = command("-c", JOINING, program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert re.findall(r"status (\d+)", run.stdout) == ["0", "2"], run.stderr
    assert "among 2 Ray task(s)" in run.stderr and "No node of the Ray cluster" in run.stderr
    assert untimed(tmp_path / "run") == untimed(job("dyna-maze", runs=7))
