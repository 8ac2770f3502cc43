"""The kernels, against the textbook's formulas in plain Python over the very same steps."""

import math
from collections import Counter, defaultdict
from typing import get_args

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.config.tables import Exploration
from a3c.envs.table_env import TableEnv
from a3c.envs.transitions import from_arrays
from tests.helpers import lines, newest

S, A, GAMMA, LR = 5, 3, 0.9, 0.3
CONTROL = "q-learning", "double-q", "sarsa", "expected-sarsa", "monte-carlo", "dyna-q"


def random_table(seed):
    rng, shape = np.random.default_rng(seed), (S, A, 2)
    return from_arrays(
        rng.integers(S, size=shape),
        rng.normal(size=shape),
        rng.random(shape) < 0.15,
        rng.dirichlet(np.ones(S)),
        probability=rng.dirichlet([2, 2], (S, A)),
    )


def recorded(job, seed, **settings):
    """Return a run, and its steps as (s, a, reward, next s, terminated, truncated)."""
    steps = []

    class Recorder(gym.Wrapper):
        def reset(self, **options):
            self.state, info = super().reset(**options)
            return self.state, info

        def step(self, action):
            result = super().step(action)
            steps.append((self.state, int(action), result[1], result[0], *result[2:4]))
            self.state = result[0]
            return result

    def make():
        return Recorder(gym.wrappers.TimeLimit(TableEnv(random_table(seed)), 6))

    run = job(env=make, seed=seed, table={"episodes": 60}, **settings)
    steps = steps[-run.summary["steps"] :]
    assert {step[4:] for step in steps} >= {(True, False), (False, True)}
    return run, steps


def epsilon_greedy(row):
    best = row == row.max()
    return 0.1 / A + 0.9 * best / best.sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("algo", ["q-learning", "sarsa", "expected-sarsa", "td0"])
def test_one_step_methods_bootstrap_at_a_time_limit_but_not_at_an_end(job, algo, seed):
    run, steps = recorded(job, seed, algo=algo, gamma=GAMMA, lr=LR)
    q = np.zeros((S, A))
    for t, (s, a, reward, after, ended, cut) in enumerate(steps):
        future = epsilon_greedy(q[after]) @ q[after]
        if algo == "q-learning":
            future = q[after].max()
        elif algo == "sarsa" and not (ended or cut):
            future = q[after, steps[t + 1][1]]
        elif algo == "td0":
            a, future = 0, q[after, 0]
        q[s, a] += LR * (reward + GAMMA * future * (not ended) - q[s, a])
    model = a3c.load(run).model
    found, wanted = (model.values, q[:, 0]) if algo == "td0" else (model.scores, q)
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("control", [True, False])
def test_monte_carlo_learns_from_first_visits(job, control, seed):
    algo = "monte-carlo" if control else "monte-carlo-prediction"
    run, steps = recorded(job, seed, algo=algo, gamma=GAMMA)
    q, visits, episode = np.zeros((S, A)), Counter(), []
    for s, a, reward, after, ended, cut in steps:
        episode.append(((s, a * control), reward))
        if ended or cut:
            rest = epsilon_greedy(q[after]) @ q[after] if control else q[after, 0]
            pairs, rewards = zip(*episode, strict=True)
            for pair in set(pairs):
                later = [*rewards[pairs.index(pair) :], 0 if ended else rest]
                visits[pair] += 1
                size = visits[pair] ** (-0.5 if control else -1)
                q[pair] += size * (sum(GAMMA**k * x for k, x in enumerate(later)) - q[pair])
            episode = []
    model = a3c.load(run).model
    found, wanted = (model.scores, q) if control else (model.values, q[:, 0])
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("baseline", [True, False])
def test_the_gradient_bandit(job, baseline):
    run, steps = recorded(job, 0, algo="gradient-bandit", baseline=baseline)
    h, rewards = np.zeros((S, A)), defaultdict(list)
    for s, a, reward, *_ in steps:
        rewards[s].append(reward)
        pi = np.exp(h[s]) / np.exp(h[s]).sum()
        h[s] += 0.1 * (reward - baseline * np.mean(rewards[s])) * (np.eye(A)[a] - pi)
    np.testing.assert_allclose(a3c.load(run).model.scores, h, atol=1e-6)


@pytest.mark.parametrize("rule", get_args(Exploration)[4:9])
def test_a_directed_rule_takes_the_highest_of_thruns_scores(job, rule):
    own = {"counter-decay": {"table.decay": 0.9}}.get(rule, {})
    _, steps = recorded(job, 1, algo="q-learning", gamma=GAMMA, lr=LR, exploration=rule, **own)
    q, tries = np.zeros((S, A)), np.zeros((S, A, S + 1))
    count, seen, change = np.zeros((3, S + 1))
    attention, fresh = 0.5, True
    for t, (s, a, reward, after, ended, cut) in enumerate(steps):
        if fresh:
            count[s], seen[s] = count[s] + 1, t
        if not tries[s].any(1).all():
            assert not tries[s, a].any()
        else:
            model = tries[s] / tries[s].sum(1, keepdims=True)
            novelty = count[s] / (model @ count)
            scores = {
                "recency": q[s] + np.sqrt(model @ (t - seen)),
                "counter-error": q[s] + novelty + model @ change,
                "selective-attention": attention * q[s] + (1 - attention) * novelty,
            }.get(rule, q[s] + novelty)
            assert scores[a] == pytest.approx(scores.max())
            merit = 1 - (q[s].max() - q[s, a]) / abs(q[s].max())
            attention = 0.1 + 0.8 / (1 + math.exp((1 - attention) * novelty[a] - attention * merit))
        count *= own.get("table.decay", 1)
        reached, fresh = S if ended else after, ended or cut
        count[reached], seen[reached] = count[reached] + 1, t + 1
        tries[s, a, reached] += 1
        step = LR * (reward + GAMMA * q[after].max() * (not ended) - q[s, a])
        q[s, a], change[s] = q[s, a] + step, abs(step)


def test_vdbe_falls_from_one_as_published(job):
    arms = {"means": [2] * 4, "noise": 0}  # with lr 0.5, the first change equals sigma
    run = job(
        env="a3c/Testbed-v0", env_args=arms, algo="q-learning", exploration="vdbe", lr=0.5, steps=2
    )
    assert [line["epsilon"] for line in lines(run)] == pytest.approx([1, 0.8655], abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "chance"),
    [
        ("uniform", 0.5),
        ("epsilon-greedy", 0.95),
        ("boltzmann", 0.7311),
        ("utility", 0.9 + 0.1 * 0.7311),
    ],
)
def test_an_undirected_rule_draws_as_often_as_the_saved_policy_says(job, rule, chance):
    arms = {"means": [0, 1], "noise": 0}
    run = job(env="a3c/Testbed-v0", env_args=arms, algo="q-learning", exploration=rule, steps=2e5)
    policy = a3c.load(run)
    assert policy.model.chances[0, 1] == pytest.approx(chance, abs=1e-4)
    assert newest(run).snapshot.optimizer["pairs/updates"][0, 0, 1] / 2e5 == pytest.approx(
        chance, abs=0.004
    )
    policy.reset(0)
    assert np.mean([policy.act(0, sample=True) for _ in range(1500)]) == pytest.approx(
        chance, abs=0.04
    )


def test_ties_are_broken_evenly(job):
    arms = {"means": [0] * 4, "noise": 0}
    run = job(env="a3c/Testbed-v0", env_args=arms, algo="sarsa", table={"epsilon": 0}, steps=1e4)
    picks = newest(run).snapshot.optimizer["pairs/updates"][0, 0]
    assert ((picks > 2300) & (picks < 2700)).all()


def test_the_compiled_noise_is_normal(job):
    run = job("testbed", env_args={"means": [0]}, steps=100, runs=10_000)
    draws = np.sort(newest(run).snapshot.optimizer["recent/score"].ravel())
    for x in (-3.8, -3, -2, -1, -0.2, 0, 0.5, 1.5, 2.5, 3.8):
        below = (1 + math.erf(x / 2**0.5)) / 2
        error = math.sqrt(below * (1 - below) / len(draws))
        assert draws.searchsorted(x) / len(draws) == pytest.approx(below, abs=4 * error)


@pytest.mark.parametrize(
    "settings",
    [{"algo": algo} for algo in (*CONTROL, "td0", "monte-carlo-prediction", "gradient-bandit")]
    + [{"algo": "expected-sarsa", "exploration": rule} for rule in get_args(Exploration)],
    ids=lambda settings: " ".join(settings.values()),
)
def test_the_compiled_table_and_the_stepped_environment_teach_the_same(job, settings):
    settings = {"env": "CliffWalking-v1", "env_args": {"max_episode_steps": 40}, **settings}
    fast, slow = (job(steps=300, table={"compiled": x}, **settings) for x in (True, False))
    assert fast.summary["compiled"] and not slow.summary["compiled"]
    assert fast.summary["return_mean"] == slow.summary["return_mean"]
    np.testing.assert_array_equal(newest(fast).snapshot.weights, newest(slow).snapshot.weights)


def test_the_testbeds_shortcut_changes_nothing(job):
    short, general = (job("testbed", runs=30, table={"episodes": x}) for x in (None, 1000))
    for one, other in zip(lines(short), lines(general), strict=True):
        for line in (one, other):
            del line["seconds"], line["steps_per_second"]
        assert one == other
    np.testing.assert_array_equal(newest(short).snapshot.weights, newest(general).snapshot.weights)


@pytest.mark.parametrize("algo", ["q-learning", "double-q", "dyna-q"])
def test_off_policy_methods_reach_the_planned_values(job, algo):
    def env():
        return TableEnv(random_table(0))

    learned = job(env=env, algo=algo, exploration="uniform", gamma=0.5, steps=3e5)
    planned = job(env=env, algo="value-iteration", gamma=0.5)
    np.testing.assert_allclose(*(a3c.load(x).model.scores for x in (learned, planned)), atol=0.25)
