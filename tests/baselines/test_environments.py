"""Which environments a table can learn, and when their own table may be trusted."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

import a3c
from a3c.envs import dynamics
from tests.helpers import ROOT, lines


class Generous(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


class Listed(gym.Env):
    """States 5 and 6, actions -1 and 0, and a table of its own."""

    observation_space, action_space = spaces.Discrete(2, start=5), spaces.Discrete(2, start=-1)

    def __init__(self, chance=1.0, after=6):
        self.P = {
            5: {-1: [(1.0, 5, 0, False)], 0: [(chance, after, 0, False)]},
            6: {-1: [(1.0, 99, 1, True)], 0: [(1.0, 5, 0, False)]},
        }

    def reset(self, *, seed=None, options=None):
        self.state = 5
        return 5, {}

    def step(self, action):
        _, self.state, reward, ended = self.P[self.state][action][0]
        return self.state, reward, ended, False, {}


class Match(gym.Env):
    """Pays for repeating the observation; the mask forbids what would pay more."""

    observation_space = spaces.Dict(
        a=spaces.Box(-1, 1, (1,), np.int64), b=spaces.MultiBinary(1), c=spaces.Box(0, 1, (1,))
    )
    action_space = spaces.MultiDiscrete([4, 2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        a, b, c = self.np_random.integers(-1, 2), *self.np_random.random(2)
        self.wanted = [a + 1, b > 0.5, c > 0.5]
        seen = {"a": np.array([a]), "b": np.int8([b > 0.5]), "c": np.float32([c])}
        return seen, {"action_mask": np.array([1, 1, 1, 0, 1, 1, 1, 1])}

    def step(self, action):
        return None, 9 if action[0] == 3 else sum(action == self.wanted) - 5, True, False, {}


def doubled():
    return gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 2 * reward + 2)


@pytest.mark.parametrize(
    ("settings", "reason", "reward"),
    [
        ({"env": "Taxi-v3", "env_args": {"fickle_passenger": True}}, "fickle", -1),
        ({"env": doubled}, "TransformReward", 2),
        ({"env": Generous}, "does not follow its table", 1),
        ({"env": "Blackjack-v1"}, "no P", None),
    ],
)
def test_a_table_that_is_not_the_whole_truth_is_stepped_and_not_planned_on(
    job, settings, reason, reward
):
    run = job(algo="q-learning", steps=5, **settings)
    assert not run.summary["compiled"]
    assert reward is None or lines(run)[0]["reward_mean"] == reward
    with pytest.raises(a3c.UsageError, match=reason):
        job(algo="value-iteration", **settings)


def test_a_patched_step_is_noticed():
    env = gym.make("FrozenLake-v1")
    assert dynamics.is_table(env)
    env.unwrapped.step = lambda action: (0, 0, True, False, {})
    assert not dynamics.is_table(env)


@pytest.mark.parametrize(
    ("env", "args"), [("Taxi-v3", {"is_rainy": True}), ("FrozenLake-v1", {"max_episode_steps": 6})]
)
def test_compiled_episodes_score_what_the_table_and_its_time_limit_imply(job, env, args):
    settings = {"env": env, "env_args": args}
    exact = job(algo="policy-evaluation", **settings).summary["return_mean"]
    played = job(algo="td0", runs=400, table={"episodes": 100}, **settings).summary
    assert played["compiled"]
    assert abs(played["return_mean"] - exact) < played["return_high"] - played["return_low"]


@pytest.mark.parametrize("algo", ["value-iteration", "q-learning"])
def test_a_users_own_table_with_spaces_that_do_not_start_at_zero(job, algo):
    policy = a3c.load(job(env=Listed, algo=algo, steps=500))
    assert [policy.act(5), policy.act(6)] == [0, -1]


@pytest.mark.parametrize(
    ("args", "cause"), [({"chance": 0.5}, "add up to 0.5"), ({"after": 4.0}, "next state|outside")]
)
def test_an_unsound_table_is_refused(args, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        dynamics.transitions_of(Listed(**args))


def test_nested_spaces_bins_and_masks(job):
    run = job(env=Match, algo="q-learning", table={"bins": [3, 2]}, steps=3000)
    assert a3c.evaluate(run, env=Match, episodes=50).returns == [-2] * 50
    seen, _ = Match().reset(seed=0)
    assert a3c.load(run).act(seen, True)[0] != 3  # even if every action is allowed
    assert a3c.load(run).act(seen, [0, 0, 0, 1, 1, 1, 1, 1])[0] == 3


def test_taxi_is_learned_with_defaults_and_played_with_every_action_allowed(job):
    policy, env = a3c.load(job(env="Taxi-v3", algo="q-learning")), gym.make("Taxi-v3")
    for seed in range(30):
        (state, _), ended, cut = env.reset(seed=seed), False, False
        while not (ended or cut):
            state, _, ended, cut, _ = env.step(policy.act(state, action_mask=True))
        assert ended


@pytest.mark.parametrize("algo", ["q-learning", "double-q", "sarsa", "expected-sarsa"])
def test_the_automatic_step_size_gets_every_run_past_the_cliff(job, algo):
    assert job(env="CliffWalking-v1", algo=algo, runs=5).summary["return_low"] > -80


def test_blackjack_is_learned_from_its_tuples(job):
    policy = a3c.load(job(env="Blackjack-v1", algo="monte-carlo", steps=30_000))
    assert [policy.act((20, card, 0)) for card in range(1, 11)] == [0] * 10
    assert policy.act((11, 10, 0)) == 1


def test_cartpole_is_learned_through_automatic_bins(job):
    run = job(env="CartPole-v1", algo="q-learning", steps=40_000)
    assert run.config.table.bins == [8] * 4
    assert np.abs(run.config.table.low).max() < 10  # two of its bounds are infinite
    assert a3c.evaluate(run, episodes=10).return_mean > 60  # random play scores 22


def test_a_bandit_ignores_what_it_cannot_number(job):
    policy = a3c.load(job(env="CartPole-v1", algo="bandit", steps=50))
    assert policy.model.shape == (1, 2) and policy.act(np.zeros(4)) in (0, 1)


def test_monte_carlo_learns_in_an_episode_that_never_ends(job):
    run = job(env="a3c/JumpGrid-v0", env_args={"max_episode_steps": -1}, algo="monte-carlo")
    assert run.summary["episodes"] == 0 and a3c.load(run).model.values[1] > 10


def test_each_run_of_a_stepped_testbed_has_its_own_problem(job):
    fast, slow = (
        job("testbed", env_args={"noise": 0}, runs=5, steps=50, table={"compiled": compiled})
        for compiled in (True, False)
    )
    for key in ("return_mean", "return_low"):
        assert fast.summary[key] == slow.summary[key]


@pytest.mark.parametrize(
    "name",
    ["Testbed", "JumpGrid", "CornerGrid", "RandomWalk", "MaximizationBias", "DynaMaze", "OpenGrid"],
)
def test_the_classic_tasks_are_sound_environments(job, name):
    run = job(env=f"a3c/{name}-v0", algo="value-iteration")
    check_env(gym.make(run.config.env).unwrapped, skip_render_check=True)
    played = a3c.evaluate(run, episodes=40)
    error = 4 * played.return_std / 40**0.5 + 1e-9
    assert played.return_mean == pytest.approx(run.summary["return_mean"], abs=error)


def test_the_manuals_own_table_is_compiled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs/tables.md").read_text())[1], names)
    summary = names["run"].summary
    assert summary["compiled"] and summary["best"]["return_mean"] == -9
