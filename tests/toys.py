"""Small environments whose right answers are known. Workers import them from here."""

import os
import signal
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv


class Counter(gym.Env):
    """Shows its step number, pays 1 a step, and ends after `length` steps."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=5, truncate=False):
        self.length, self.truncate = length, truncate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        over = self.t == self.length
        info = {"clock": self.t, "label": "text", "nested": {"flag": True}}
        return np.float32([self.t]), 1.0, over and not self.truncate, over and self.truncate, info


def register_vector_counter(mode):
    def build(num_envs, **args):
        return SyncVectorEnv([lambda: Counter(**args)] * num_envs, autoreset_mode=mode)

    name = f"VectorCounter{mode}-v0"
    if name not in gym.registry:
        gym.register(name, vector_entry_point=build)
    return name


class AnySpaces(gym.Env):
    """Shows random observations, and refuses any action outside its space."""

    def __init__(self, observation_space, action_space, seen=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.seen = seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        if self.seen is not None:
            self.seen.append(action)
        self.t += 1
        return self.observation_space.sample(), self.np_random.random(), False, self.t == 3, {}


class Target(gym.Env):
    """Pays for answering a number, shown with a large offset, in the range 10 to 20."""

    observation_space = spaces.Box(999, 1001, (1,), np.float64)
    action_space = spaces.Box(10, 20, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1)
        return self.x + 1000, {}

    def step(self, action):
        return self.x + 1000, -100 * abs(action[0] - 15 - 4 * self.x[0]), True, False, {}


class Recall(gym.Env):
    """Shows a cue, hides it, and pays for naming it on the third step."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        self.t += 1
        return 2, float(self.t == 3 and action == self.cue), self.t == 3, False, {}


class Masked(gym.Env):
    """Allows two random actions of five, and pays the number of the one taken."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(5)

    def __init__(self, truncate=False):
        self.truncate = truncate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, self.draw()

    def step(self, action):
        assert self.mask[action], "a forbidden action"
        self.t += 1
        over = self.t == 4
        return 0, float(action), over and not self.truncate, over and self.truncate, self.draw()

    def draw(self):
        self.mask = self.np_random.permutation(np.array([1, 1, 0, 0, 0], np.int8))
        return {"action_mask": self.mask}


class Detour(gym.Env):
    """Shows a side. Naming it pays 1, but only two steps later; the other side pays 0.2 at once."""

    observation_space = spaces.MultiDiscrete([3, 2])
    action_space = spaces.Discrete(2, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.t = int(self.np_random.integers(2)), 0
        return np.array([0, self.side]), {}

    def step(self, action):
        assert action in (10, 11)
        self.t += 1
        if self.t == 1 and action - 10 != self.side:
            return np.array([0, 0]), 0.2, True, False, {}
        return np.array([self.t % 3, 0]), float(self.t == 3), self.t == 3, False, {}


class Spot(gym.Env):
    """Pays for saying which half of a picture has the bright spot."""

    observation_space = spaces.Box(0, 255, (20, 24, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.picture = np.full((20, 24, 3), 90, np.uint8)
        self.picture[8:12, 4 + 12 * self.side : 8 + 12 * self.side] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.side), True, False, {}


class Faulty(Counter):
    """Goes wrong at its `at`-th step. With a `once` file, only the first to get there does."""

    def __init__(self, fault, at=1, once=None):
        super().__init__()
        self.fault, self.at, self.once, self.calls = fault, at, once, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.calls += 1
        if self.calls == self.at and self.first():
            if self.fault == "raise":
                raise RuntimeError(f"the pump is dry\n{time.time()}\nin this state")
            if self.fault == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hang":
                time.sleep(600)
            if self.fault == "observation":
                observation = observation * np.nan
            if self.fault == "reward":
                reward = np.nan
            if self.fault == "shape":
                observation = np.zeros(3)
            if self.fault == "result":
                return observation, reward, False
        return observation, reward, *rest

    def first(self):
        try:
            if self.once:
                Path(self.once).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True


class Outside(Counter):
    """Waits on an outside program, and notes what happens to it in `folder`."""

    def __init__(self, folder, env_index, wait=0.0, close_wait=0.0):
        super().__init__()
        self.close_wait = close_wait
        self.folder, self.index, self.wait = Path(folder), env_index, wait
        # It leaves our process group, and `close` forgets it.
        child = subprocess.Popen(["sleep", "300"], start_new_session=True)
        (self.folder / f"child-{child.pid}").touch()
        (self.folder / f"built-{env_index}").write_text(str(os.getpid()))

    def step(self, action):
        time.sleep(self.wait)
        return super().step(action)

    def close(self):
        time.sleep(self.close_wait)
        (self.folder / f"closed-{self.index}").touch()


class Sleepy(Counter):
    def __init__(self, wait):
        super().__init__(length=50)
        self.wait = wait

    def step(self, action):
        time.sleep(self.wait)
        return super().step(action)


class SlowToEvaluate(Counter):
    def __init__(self, env_index):
        super().__init__()
        self.wait = 0 if env_index else 0.4

    def step(self, action):
        time.sleep(self.wait)
        return super().step(action)
