import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import a3c
from a3c.baselines import planning
from a3c.envs.dynamics import transitions_of
from a3c.envs.transitions import from_arrays

PLANNERS = pytest.mark.parametrize("algo", ["value-iteration", "policy-iteration"])


def solved(table, gamma, chances):
    """A policy's values, by linear algebra."""
    states, actions = chances.shape
    moves, rewards = np.zeros((states, states)), np.zeros(states)
    for s, a in np.ndindex(states, actions):
        for chance, after, reward, terminal in table.listed(s, a):
            rewards[s] += chances[s, a] * chance * reward
            moves[s, after] += chances[s, a] * chance * (not terminal)
    if gamma < 1:
        return np.linalg.solve(np.eye(states) - gamma * moves, rewards)
    size = np.abs(rewards)
    for _ in range(30):  # each round doubles the horizon
        rewards, size, moves = rewards + moves @ rewards, size + moves @ size, moves @ moves
    # Rewards that never cease, but cancel, have no sum.
    return np.select(
        [size < 1e5, abs(rewards) > 1e5], [rewards, np.copysign(np.inf, rewards)], np.nan
    )


def planned(table, gamma):
    """Yield calls that solve it by value iteration and by policy iteration."""
    yield lambda: planning.value_iteration(table, gamma)
    for chances in (planning.evenly(table.allowed), planning.greedy(table.noise, table.allowed)):
        yield lambda x=chances: planning.Planner(table, gamma, chances=x, improving=True).solve()


def certain(*states):
    """A table from (successor or None, reward) for each action. Episodes begin in state 0."""
    after, reward = np.array(states, float).transpose(2, 0, 1)[..., None]
    return from_arrays(np.nan_to_num(after), reward, np.isnan(after), np.eye(len(states))[0])


@settings(max_examples=150)
@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from([1, 1, 0, 0.5, 0.95]),
)
def test_planning_finds_the_best_of_all_policies(seed, states, actions, gamma):
    rng = np.random.default_rng(seed)
    chances = [[0.25, 0.25, 0.5], [1.0]][seed % 2]
    shape = states, actions, len(chances)
    allowed = (rng.random(shape[:2]) < 0.7) | (np.arange(actions) == actions - 1)
    table = from_arrays(
        rng.integers(states, size=shape),
        rng.integers(-2, 2, shape) * (rng.random((states, actions, 1)) < 0.7),
        rng.random(shape) < 0.2,
        1 / states,
        probability=chances,
        allowed=allowed,
    )
    policies = itertools.product(*map(np.flatnonzero, allowed))
    best = np.max([solved(table, gamma, np.eye(actions)[list(x)]) for x in policies], 0)
    assume(not np.isnan(best).any())
    for solve in planned(table, gamma):
        if np.isinf(best).any():
            with pytest.raises(planning.Unbounded):
                solve()
            continue
        planner = solve()
        np.testing.assert_allclose(planner.values, best, atol=1e-6)
        greedy = np.eye(actions)[planner.actions()]
        np.testing.assert_allclose(solved(table, gamma, greedy), best, atol=1e-6)
    even = planning.evenly(allowed)
    if np.isfinite(values := solved(table, gamma, even)).all():
        evaluator = planning.Planner(table, gamma, chances=even).solve()
        np.testing.assert_allclose(evaluator.values, values, atol=1e-6)


END = None, 0
UNDISCOUNTED = {
    "waiting keeps up no false hope": ([[(0, 0), (1, 10)], [(None, -5)] * 2], 5, 1),
    "waiting is best": ([[(None, -1), (0, 0)]], 0, 1),
    "a loss out of reach": ([[END, (None, 1)], [(1, -1)] * 2], 1, 1),
    "a gain out of reach": ([[END, (None, 1)], [(1, 1), END]], 1, 1),
    "a trap to avoid": ([[(1, 9), (None, 1)], [(1, -1)] * 2], 1, 1),
}


@pytest.mark.parametrize(("states", "value", "action"), UNDISCOUNTED.values(), ids=UNDISCOUNTED)
def test_loops_without_a_discount(states, value, action):
    for solve in planned(table := certain(*states), 1):
        planner = solve()
        assert (planner.values[0], planner.actions()[0]) == (pytest.approx(value), action)
    policy = planning.one_hot(planner.actions(), 2)
    assert planning.Planner(table, 1, chances=policy).solve().values[0] == value


def test_a_small_gain_for_ever_is_refused_beside_large_rewards():
    chain = [[(s + 1, -1)] * 2 for s in range(199)]
    with pytest.raises(planning.Unbounded):
        planning.Planner(certain(*chain, [(199, 0.01), (None, 100)]), 1).solve(1000)


@PLANNERS
@pytest.mark.parametrize(("gamma", "value"), [(0.9, 0.068891), (0.99, 0.542026), (1, 14 / 17)])
def test_frozen_lakes_start_value(job, algo, gamma, value):
    summary = job(env="FrozenLake-v1", algo=algo, gamma=gamma).summary
    assert summary["converged"] and summary["start_value"] == pytest.approx(value, abs=1e-6)
    assert 0.72 < summary["return_mean"] <= 0.7442  # the most that 100 steps allow
    assert summary["map"]["moves"][3] == [None, "right", "down", None]


@PLANNERS
def test_without_a_discount_the_policy_arrives_though_dawdling_ties(job, algo):
    run = job(env="FrozenLake8x8-v1", env_args={"is_slippery": False}, algo=algo, gamma=1)
    assert a3c.evaluate(run, episodes=1).lengths == [14]


@pytest.mark.parametrize("algo", ["value-iteration", "policy-iteration", "policy-evaluation"])
def test_values_that_grow_without_bound_are_refused(job, algo):
    with pytest.raises(a3c.UsageError, match="gamma below 1"):
        job("gridworld", algo=algo, gamma=1)


def test_huge_rewards_converge_and_may_replace_the_tables_own():
    table = transitions_of(gym.make("FrozenLake-v1"))
    planner = planning.value_iteration(table, 0.99, 1e15 * table.expected_rewards())
    assert planner.values[0] == pytest.approx(0.542026e15, rel=1e-5)


def test_a_learned_policy_is_evaluated_exactly_and_by_td(job):
    q = job("cliff-walking", runs=1)
    settings = {"env": "CliffWalking-v1", "init_from": q, "gamma": 0.9}
    exact, td = job(algo="policy-evaluation", **settings), job(algo="td0", steps=5e4, **settings)
    assert exact.summary["return_mean"] == td.summary["return_mean"] == -13
    assert exact.summary["start_value"] == pytest.approx(-10 * (1 - 0.9**13))
    assert a3c.load(td).model.values[36] == pytest.approx(exact.summary["start_value"], abs=1e-3)


@PLANNERS
def test_planning_resumes_where_it_stopped(job, algo, capsys):
    whole, part = (job(env="FrozenLake8x8-v1", algo=algo, steps=x) for x in (None, 75))
    assert not part.summary["converged"] and capsys.readouterr().err.count("has not converged") == 1
    rest = job(out=part, resume=True, steps=None)
    assert rest.summary["resumed_from_step"] == 75
    for key in ("steps", "start_value", "map"):
        assert rest.summary[key] == whole.summary[key]
    assert job(out=part, resume=True).summary == rest.summary
