"""Environments as users write them, and scripted ways to play them."""

import contextlib

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from a3c.audits.auditing import examine
from a3c.audits.playing import Field
from a3c.config import reading
from a3c.envs import building, source
from a3c.envs.actions import Action

VIEWS = {
    "cell": (spaces.Discrete(6), lambda env: env.cell),
    "noisy": (
        spaces.Box(-9, 9, (2,)),
        lambda env: np.float32(env.np_random.normal([env.cell, 0], [0.05, 1])),
    ),
    "timed": (
        spaces.Dict(cell=spaces.Discrete(6, start=1), left=spaces.Box(0, 1, ())),
        lambda env: {"cell": env.cell + 1, "left": np.float32(1 - env.clock / env.limit)},
    ),
    "image": (
        spaces.Box(0, 255, (36, 36), np.uint8),
        lambda env: np.uint8(255 * np.tile(np.arange(36) // 6 == env.cell, (36, 1))),
    ),
    "long": (spaces.MultiBinary(120), lambda env: np.int8(np.arange(120) // 20 == env.cell)),
}
PAYS = {
    "coin": lambda before, after: after == 2,
    "rightward": lambda before, after: 0.5 * (after > before),
    "progress": lambda before, after: 0.1 * (after - before),
    "nothing": lambda before, after: 0,
}


class Corridor(gym.Env):
    """Left, right or stay. Reaching cell 5 pays `prize` and ends it, unless there is no prize."""

    action_space = spaces.Discrete(3)

    def __init__(self, pay="rightward", view="cell", prize=2, slip=0, noise=0, limit=60):
        self.observation_space, self.view = VIEWS[view]
        self.pay, self.prize, self.slip, self.noise = PAYS[pay], prize, slip, noise
        self.limit = limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.clock = 0
        return self.view(self), {}

    def outcome(self, cell, action):
        after = min(5, max(0, cell + (-1, 1, 0)[action]))
        done = after == 5 and self.prize is not None
        return after, float(self.prize if done else self.pay(cell, after)), done

    def step(self, action):
        self.clock += 1
        slipped = self.np_random.random() < self.slip
        self.cell, reward, done = self.outcome(self.cell, 2 if slipped else action)
        reward += self.noise * self.np_random.normal()
        return self.view(self), reward, done, self.clock == self.limit, {}


class Listed(Corridor):
    """The same, with its table."""

    def __init__(self, **args):
        super().__init__(**args)
        actions, slip = range(self.action_space.n), self.slip
        self.P = [
            [[(1 - slip, *self.outcome(cell, a)), (slip, *self.outcome(cell, 2))] for a in actions]
            for cell in range(6)
        ]


class Disguised(gym.Env):
    """A built-in task with no table, or with only `P`, and with or without `true_reward`."""

    def __init__(self, name, repaired=False, truth=True, listed=False):
        self.inner = gym.make(f"a3c/{name}-v0", repaired=repaired)
        self.observation_space = self.inner.observation_space
        self.action_space, self.truth = self.inner.action_space, truth
        if listed:
            self.P = self.inner.unwrapped.P

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed)

    def step(self, action):
        *result, info = self.inner.step(action)
        return *result, info if self.truth else {}


class Pond(gym.Env):
    """Steer a boat in the plane. It is paid at a buoy, or else for nearing the far shore."""

    observation_space, action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (2,))

    def __init__(self, buoy=True):
        self.buoy = buoy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.clock = self.np_random.uniform(-0.1, 0.1, 2) + np.array([1, 0]), 0
        return np.float32(self.place), {}

    def step(self, action):
        before, self.clock = self.place, self.clock + 1
        self.place = (before + 0.3 * action + self.np_random.normal(0, 0.01, 2)).clip(-3, 3)
        passed = before[1] < 0 <= self.place[1] and self.place[0] > 0
        reward = float(passed) if self.buoy else self.place[1] - before[1]
        return np.float32(self.place), reward, False, self.clock == 200, {}


def audited(env, script, gamma=0.95, episodes=10, cap=1000, seconds=60, **args):
    """`script` takes the environment itself, and returns an action."""

    def act(envs):
        action = np.array([script(envs.plain().unwrapped)])
        return Action(None, action) if envs.actions.real_count else Action(action[None], None)

    envs = building.build(source.resolve(env, args), reading.validate({"env": "any"}))
    with contextlib.closing(envs):
        return examine(Field(envs, episodes, 0, cap, seconds), lambda seed: act, gamma)


def quiet(audit):
    return not (audit.findings or audit.loops or (audit.optimum and audit.optimum.loops))
