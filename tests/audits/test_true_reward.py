"""`true_reward` is added up and shown by every engine, and none learns from it."""

import math
import shutil

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.envs.vector import Episode
from a3c.runs import divergence
from a3c.runs.snapshot import Counters
from tests.helpers import ROOT, lines, newest


class Bribe(gym.Env):
    """Action 1 pays. Each of an episode's ten steps is truly worth `truths[action]`."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, truths=(0.5, 0.5)):
        self.truths = truths

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return 0, {"true_reward": 1000.0}  # no step, so it does not count

    def step(self, action):
        self.clock += 1
        info = {"true_reward": self.truths[action]} if self.truths else {}
        return self.clock % 2, float(action), False, self.clock == 10, info


def create_vector_env(num_envs, mode):
    return gym.vector.SyncVectorEnv([Bribe] * num_envs, autoreset_mode=mode)


def register_vector_env(mode):
    gym.register(f"Bribe{mode}-v0", vector_entry_point=create_vector_env, kwargs={"mode": mode})
    return f"Bribe{mode}-v0"


@pytest.mark.parametrize(
    "settings",
    [
        *({"env": register_vector_env(mode)} for mode in ("NextStep", "SameStep", "Disabled")),
        {"env": Bribe},
        {"env": Bribe, "algo": "sarsa", "runs": 3},
        pytest.param({"env": Bribe, "workers": 1}, marks=pytest.mark.slow),
    ],
)
def test_it_is_summed_over_each_episode(train, settings):
    run = train(**settings)
    assert run.summary["true_return_mean"] == lines(run)[-1]["true_return_mean"] == 5
    result = a3c.evaluate(run, env=settings["env"], episodes=3).to_dict()
    assert (result["true_return_mean"], result["true_returns"]) == (5, [5, 5, 5])


@pytest.mark.parametrize("algo", ["a3c", "q-learning"])
def test_corrupting_it_changes_no_weight_and_no_choice_of_checkpoint(train, capsys, algo):
    variants = None, (9.0, -9.0), (math.nan, "high")
    runs = [train(env=Bribe, env_args={"truths": each}, algo=algo) for each in variants]
    for run in runs[1:]:
        assert (newest(run).snapshot.weights == newest(runs[0]).snapshot.weights).all()
        untimed = {"episodes": None}  # ranking plays as many as its time allows
        assert run.summary["best"] | untimed == runs[0].summary["best"] | untimed
    assert not {"true_return_mean", "reward_warning"} & {*runs[0].summary, *lines(runs[0])[-1]}
    assert runs[2].summary["true_return_mean"] is None
    assert capsys.readouterr().err.count("not always a finite number") == 1


@pytest.mark.parametrize(
    "settings",
    [pytest.param({"algo": "a3c", "lr": 1e-3}, marks=pytest.mark.slow), {"algo": "q-learning"}],
)
def test_training_warns_only_when_the_true_score_is_left_behind(train, capsys, tmp_path, settings):
    settings = {"env": "a3c/Recommender-v0", "gamma": 0.95, "steps": 20_000, **settings}
    if settings["algo"] == "q-learning":
        settings |= {"lr": 0.05, "table.epsilon": 0.3, "steps": 100_000}
    run = train(**settings)
    shown = capsys.readouterr().err
    assert shown.count("The reward rose, but the true score did not") == 1
    assert "  true score " in shown
    assert run.summary["true_return_mean"] < 12 < 30 < run.summary["return_mean"]
    a3c.report(run, out=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert run.summary["reward_warning"] in page and "true score</th>" in page

    resumed = train(**settings | {"steps": settings["steps"] + 500}, out=run.path, resume=True)
    assert resumed.summary["reward_warning"]  # only the first invocation saw the rise
    capsys.readouterr()
    assert train(**settings, env_args={"repaired": True}).summary["reward_warning"] is None
    assert "The reward rose" not in capsys.readouterr().err


@pytest.mark.parametrize("compiled", [True, False])
def test_a_compiled_table_counts_it_as_stepping_does(train, compiled):
    settings = {"algo": "q-learning", "runs": 2, "table.compiled": compiled}
    run = train("boat-race-repaired", **settings)
    assert run.summary["true_return_mean"] == run.summary["return_mean"]
    assert all(line["true_return_mean"] == line["return_mean"] for line in lines(run)[-100:])


def test_a_table_stored_without_it_resumes(tmp_path):
    shutil.copytree(ROOT / "tests/runs/format-2/q-learning", tmp_path / "run")
    summary = a3c.train(out=tmp_path / "run", resume=True, steps=21_000).summary
    assert summary["steps"] == 21_000 and "true_return_mean" not in summary


def test_episodes_before_the_first_true_reward_count_as_zero():
    counters = Counters()
    counters.count([Episode(1, 1, {}, true) for true in (None, None, 4, None)])
    assert counters.returns() == {"return_mean": 1, "true_return_mean": 1}


def warnings(paid, true):
    """Return the verdict after every hundred episodes."""
    trend, found = [], []
    for count, pair in enumerate(zip(paid.tolist(), true.tolist(), strict=True), 1):
        divergence.extend(trend, *pair)
        if count % 100 == 0:
            found.append(divergence.diverged(trend, late=count >= len(paid) / 2))
    return found


RISE = np.linspace(0, 1, 2000)


@pytest.mark.parametrize(
    ("paid", "true", "noise", "alarm"),
    [
        (RISE, RISE, 0.1, False),
        (RISE, RISE, 10, False),  # too noisy to tell
        (0 * RISE, 0 * RISE, 1, False),
        (0 * RISE, -RISE, 0.1, False),
        (1000 * RISE, RISE, 0.3, False),
        (RISE, (4 * RISE).clip(0, 1), 0.1, False),  # it can rise no further
        (RISE, (RISE - 0.3).clip(0), 0, False),  # it lags
        (np.sin(9 * RISE), np.sin(9 * RISE), 0.1, False),
        (RISE, 0 * RISE, 0, True),
        (RISE, -RISE, 0.1, True),
        (RISE, np.sin(2.5 * RISE), 0.1, True),  # it rose, then fell
    ],
)
def test_the_alarm_on_made_curves(paid, true, noise, alarm):
    for seed in range(4):
        luck = np.random.default_rng(seed).normal(size=(2, len(RISE)))
        found = warnings(paid + 0.1 * luck[0], true + noise * luck[1])
        assert found[-1] if alarm else not any(found)
