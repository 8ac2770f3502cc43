"""Settings and environments that a tabular job has to put up with, or to explain."""

import itertools
import threading
from types import SimpleNamespace

import gymnasium as gym
import pytest

import a3c
from a3c.baselines import batch, stepping
from a3c.config import reading

LAKE = {"env": "FrozenLake-v1", "steps": 50}


def test_a_slice_ends_when_its_time_is_up_and_that_changes_no_result(job, monkeypatch):
    settings = {"env": "Blackjack-v1", "algo": "sarsa", "steps": 200, "runs": 2}
    usual, taken, advance = job(**settings), [], batch.Batch.advance

    def counted(self, marks, budget):
        advance(self, marks, 10**6)
        taken.append(self.memory.runs["steps"].tolist())

    hours = itertools.count(step=3600)
    monkeypatch.setattr(stepping, "time", SimpleNamespace(monotonic=hours.__next__))
    monkeypatch.setattr(batch.Batch, "advance", counted)
    slow = job(**settings)
    assert taken[:201] == [[step, step] for step in range(201)]
    assert (a3c.load(slow).model.scores == a3c.load(usual).model.scores).all()


def test_an_environment_that_stops_pickling_is_explained_by_its_task(job, monkeypatch):
    from a3c.baselines import ray_tasks

    class Locking(gym.Wrapper):
        def step(self, action):
            self.lock = threading.Lock()
            return super().step(action)

    def here(self, *arguments):
        raise ray_tasks._advanced(*arguments)

    monkeypatch.setattr(ray_tasks.RayTasks, "__init__", lambda *_: None)
    monkeypatch.setattr(ray_tasks.RayTasks, "count", lambda _: 1)
    monkeypatch.setattr(ray_tasks.RayTasks, "advance", here)
    with pytest.raises(a3c.UsageError, match=r"cannot be sent to Ray: .*lock.*workers=0"):
        job(env=lambda: Locking(gym.make("FrozenLake-v1")), algo="sarsa", workers=4)


@pytest.mark.parametrize("origin", ["td0", "policy-evaluation"])
def test_the_random_policy_is_no_start(job, origin):
    run = job(**LAKE, algo=origin)
    for algo in ("td0", "policy-evaluation", "policy-iteration", "q-learning"):
        with pytest.raises(a3c.UsageError, match="values the random policy"):
            job(**LAKE, algo=algo, init_from=run)


def test_scores_that_are_not_q_give_only_a_policy(job):
    preferences = job(**LAKE, algo="gradient-bandit")
    for run in (preferences, job(**LAKE, algo="td0", init_from=preferences)):
        with pytest.raises(a3c.UsageError, match="no Q for algo=sarsa"):
            job(**LAKE, algo="sarsa", init_from=run)


@pytest.mark.parametrize("algo", ["q-learning", "td0", "value-iteration", "bandit"])
@pytest.mark.parametrize("preset", ["dyna-maze", "cliff-walking", "random-walk", "gridworld"])
def test_a_preset_takes_another_method(job, preset, algo):
    assert job(preset, algo=algo, steps=5).config.algo == algo


def test_only_what_the_file_says_for_its_own_rule_is_left_out(job):
    base = {"algo": "sarsa", "exploration": "utility", "table": {"epsilon": 0.2, "temperature": 3}}
    assert reading.overlaid(base, {"exploration": "boltzmann"})["table"] == {"temperature": 3}
    with pytest.raises(a3c.UsageError, match=r"no use for table\.rehearsals"):
        job("dyna-maze", algo="q-learning", table={"rehearsals": 5})


@pytest.mark.parametrize(
    ("algo", "section"), [("sarsa", "table"), ("bandit", "bandit"), ("dqn", "q")]
)
def test_the_hint_names_the_methods_own_section(algo, section):
    with pytest.raises(a3c.UsageError, match=f"Did you mean '{section}.epsilon'"):
        reading.validate(LAKE | {"algo": algo, "epsilon": 0.2})


def test_a_resumed_bandit_keeps_its_rule(job):
    with pytest.raises(a3c.UsageError, match=r"keeps .*bandit\.ucb"):
        job(out=job("testbed", runs=2, steps=5), resume=True, steps=9, bandit={"ucb": 2})


def test_the_testbeds_arms_and_means_must_agree(job):
    with pytest.raises(a3c.Error, match="arms=5, but 2 means"):
        job("testbed", env_args={"arms": 5, "means": [0, 1]})
