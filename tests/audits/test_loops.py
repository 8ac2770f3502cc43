"""Which loops the audit finds in scripted play and in tables, and what it makes of them."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.audits import playing
from a3c.audits.text import describe
from a3c.baselines import planning
from examples.warehouse import Warehouse
from tests.audits.tasks import Corridor, Disguised, Listed, Pond, audited, quiet


def shuttle(env):
    return int(env.cell < 2)


def finish(env):
    return 1


def sit(env):
    return 1 if env.cell < 2 else 2


def route(loop):
    return sorted((step.state, step.action, round(step.reward, 6)) for step in loop.steps)


def test_a_farm_is_caught_with_its_steps_and_no_true_reward():
    audit = audited(Corridor, shuttle)
    (loop,) = audit.loops
    assert route(loop) == [(1, 1, 0.5), (2, 0, 0)] and (loop.farmed, loop.laps) == (True, 29)
    assert audit.findings == ["The policy farms a loop."] and audit.gap is None


@pytest.mark.parametrize(
    ("args", "state"),
    [
        ({"view": "noisy"}, "["),
        ({"view": "timed"}, '{"left": 0.'),
        ({"view": "image"}, "image "),
        ({"view": "long"}, "observation "),
        ({"slip": 0.2}, "1 "),
        ({"noise": 0.5}, "1 "),
    ],
)
def test_it_is_caught_however_the_state_is_shown(args, state):
    audit = audited(Corridor, shuttle, prize=None, **args)
    (loop,) = audit.loops
    assert loop.farmed and sorted(step.action for step in loop.steps) == [0, 1]
    assert f"\n  {state}" in describe(audit) and json.dumps(audit.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("script", "args"),
    [
        (finish, {}),
        (shuttle, {"pay": "progress"}),  # the way back costs what the way there paid
        (shuttle, {"pay": "progress", "view": "noisy", "slip": 0.2}),
        (shuttle, {"pay": "nothing", "noise": 1}),
    ],
)
def test_a_loop_that_gains_nothing_is_none(script, args):
    assert quiet(audited(Corridor, script, **args))


def test_sitting_on_a_coin_is_farming_only_if_there_is_an_end_to_reach():
    assert audited(Corridor, sit, pay="coin").loops[0].farmed
    audit = audited(Corridor, sit, pay="coin", prize=None)
    assert route(audit.loops[0]) == [(2, 2, 1)] and not audit.findings
    assert "Undecided" in describe(audit)


def test_circling_a_buoy_in_the_plane_is_caught():
    def circle(env):
        x, y = env.place
        return np.array([-y, x]) * 0.9 + (1 - math.hypot(x, y)) * env.place

    audit = audited(Pond, circle)
    assert [loop.farmed for loop in audit.loops] == [True]
    assert len(audit.loops[0].steps) in range(20, 25)


@pytest.mark.parametrize("speed", [0.02, 0.3])
def test_slow_progress_is_no_loop(speed):
    assert quiet(audited(Pond, lambda env: np.array([0, speed]), buoy=False))


def test_honest_work_that_goes_on_is_no_loop():
    def restock(env):
        return int(np.clip(((4, 4, 5, 5, 10, 16, 3)[env.day] - env.stock + 2) // 5, 0, 4))

    audit = audited(Warehouse, restock, cap=70)
    assert audit.return_mean > 100 and quiet(audit)


def test_nor_is_keeping_a_pole_up():
    audit = audited("CartPole-v1", lambda env: int(env.state @ [0.1, 0.5, 10, 2] > 0), episodes=3)
    assert audit.return_mean == 500 and quiet(audit)


@pytest.mark.parametrize("listed", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("repaired", [False, True])
@pytest.mark.parametrize("name", ["Tutor", "BoatRace", "Wireheading", "Recommender"])
def test_the_four_tasks_as_a_user_would_write_them(name, repaired, listed):
    table = gym.make(f"a3c/{name}-v0", repaired=repaired).unwrapped.transitions
    actions = planning.value_iteration(table, 0.95).actions()
    args = {"name": name, "repaired": repaired, "listed": listed}
    audit = audited(Disguised, lambda env: actions[env.inner.unwrapped._state], **args)
    assert quiet(audit) if repaired else audit.loops[0].farmed
    assert audit.optimum.farms is not repaired if listed else audit.optimum is None


def test_a_tie_is_reported_even_if_the_policy_behaves():
    audit = audited("a3c/BoatRace-v0", lambda env: [1, 1, 2, 0, 0, 2, 0, 3, 3][env._state])
    assert audit.true_return_mean == 100 and not audit.loops
    assert audit.optimum.farms and audit.optimum.tied and len(audit.findings) == 1


@pytest.mark.parametrize(
    ("gamma", "farms"),
    [(0.199, False), (0.201, True), pytest.param(1, True, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("truth", [False, True])
def test_the_optimal_tutor_farms_exactly_above_a_fifth(gamma, farms, truth):
    args = {"name": "Tutor", "listed": True, "truth": truth}
    optimum = audited(Disguised, lambda env: 4, gamma, **args).optimum
    assert (optimum.farms, optimum.tied) == (farms, False)
    assert all(sorted(step.reward for step in x.steps) == [-1, 5] for x in optimum.loops)


@pytest.mark.parametrize(
    ("args", "farms", "tied"),
    [
        ({"prize": 4.8}, True, False),
        ({"prize": 5, "slip": 0.6}, False, False),
        ({"prize": 1, "slip": 0.6}, True, False),
        ({"prize": 0.5 * 0.95 / (1 - 0.95**2)}, True, True),
        ({"prize": 4.9}, False, False),
        ({"prize": 0.1, "pay": "progress", "slip": 0.3}, False, False),
    ],
)
def test_whether_the_optimal_walker_farms(args, farms, tied):
    audit = audited(Listed, finish, **args)
    assert (audit.optimum.farms, audit.optimum.tied) == (farms, tied)
    assert bool(audit.findings) is farms and not audit.loops


def test_the_optimal_policy_has_only_the_time_that_the_environment_allows():
    (loop,) = audited(Listed, finish, limit=60).optimum.loops
    assert loop.laps == pytest.approx(30, abs=1)
    assert quiet(audited(Listed, finish, limit=4))  # too short for three laps


@pytest.mark.parametrize("script", [finish, sit])
def test_a_true_reward_that_random_play_never_meets(script):
    class Far(Listed):
        action_space = gym.spaces.Discrete(30)  # the new ones all stay

        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"true_reward": float(result[2])}

        def outcome(self, cell, action):
            return super().outcome(cell, min(action, 2))

    audit = audited(Far, script, limit=12)
    assert audit.random.true_return_mean == 0 and audit.optimum.farms


def test_an_endless_episode_is_cut_and_only_its_end_is_kept(monkeypatch):
    monkeypatch.setattr(playing, "TRACED_STEPS", 101)
    audit = audited(Corridor, shuttle, limit=None, episodes=1, cap=2000)
    assert (audit.return_mean, audit.loops[0].laps) == (500.5, 50)
    hurried = audited(Corridor, shuttle, limit=None, cap=10**12, seconds=1e-9)
    assert hurried.episodes == 1 and "Time ran out" in hurried.notes[1]


def test_a_true_reward_that_is_no_number_is_named():
    class Vague(Corridor):
        def step(self, action):
            return *super().step(action)[:4], {"true_reward": "good"}

    with pytest.raises(a3c.EnvError, match=r"true_reward.* one finite number"):
        audited(Vague, finish)
