"""Environments written for the benchmark."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Observation = dict[str, Any]
MOVES = 0.1 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], dtype=np.float32)


class WindyReach(gym.Env[Observation, int]):
    """Walk to a goal against a wind. A step is cheap, so handling the Dict is what gets timed."""

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(len(MOVES))
        self.observation_space = spaces.Dict(
            position=spaces.Box(-1, 1, (2,)),
            goal=spaces.Box(-1, 1, (2,)),
            wind=spaces.Discrete(len(MOVES)),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        self.wind = int(self.np_random.integers(len(MOVES)))
        self.steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.position = (self.position + MOVES[action] + 0.3 * MOVES[self.wind]).clip(-1, 1)
        self.steps += 1
        distance = float(np.hypot(*(self.goal - self.position)))
        return self._observe(), -0.1 * distance, distance < 0.1, self.steps >= 100, {}

    def _observe(self) -> Observation:
        return {"position": self.position, "goal": self.goal, "wind": self.wind}


def hidden_cartpole() -> gym.Env[np.ndarray, int]:
    """CartPole showing position and angle alone, so that it cannot be balanced without memory."""
    env = gym.make("CartPole-v1", disable_env_checker=True)
    shown = spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda state: state[::2], shown)


class WaitingWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """A simulator that spends each step waiting for another program."""

    def __init__(self, env_id: str, step_seconds: float) -> None:
        super().__init__(gym.make(env_id))
        self._step_seconds = step_seconds

    def step(self, action: Any) -> Any:
        time.sleep(self._step_seconds)
        return self.env.step(action)


class ManyKeys(gym.Env[Observation, int]):
    """A Dict of sensors, a tenth of them Discrete, that costs almost nothing to step."""

    def __init__(self, keys: int) -> None:
        kinds = [
            spaces.Discrete(3) if i % 10 == 1 else spaces.Box(-1, 1, (2,)) for i in range(keys)
        ]
        self.observation_space = spaces.Dict({f"key{i}": x for i, x in enumerate(kinds)}, seed=0)
        self.action_space = spaces.Discrete(2)
        self.readings = [self.observation_space.sample() for _ in range(2)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps = 0
        return self.readings[0], {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.steps += 1
        return self.readings[action], float(action), self.steps >= 100, False, {}
