"""Our environments and preprocessing, in the form that RLlib's runners step."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium import spaces

from a3c.agents.reward_normalizer import RewardNormalizer
from a3c.config.sections import chosen
from a3c.envs import building
from a3c.envs.actions import Action, ActionMap
from a3c.envs.observations import Arrays, ObservationMap
from a3c.envs.vector import Envs, Episode
from a3c.errors import Error
from a3c.models.inputs import Inputs
from a3c.models.moments import Moments, Statistics, merge
from a3c.models.observation_monitor import ObservationMonitor
from a3c.models.reward_statistics import RETURN, SQUARES
from a3c.runtime.messages import Job

OBSERVATION_BATCH_SIZE = 64
MEASURED_BATCH_COUNT = 4  # between two tallies, at most; the others are only checked for outliers


class Codec:
    """RLlib sees one flat vector: scaled features, scaled images, then the action mask."""

    def __init__(self, observations: ObservationMap, actions: ActionMap) -> None:
        self.observations, self.actions = observations, actions
        self.inputs = Inputs(observations)
        pixels = [leaf.size for leaf in observations.images]
        self.widths = [observations.feature_count, *pixels, actions.logit_count]
        self.observation_space = spaces.Box(-np.inf, np.inf, (sum(self.widths),))
        parts: list[gym.Space[Any]] = []
        if sizes := actions.choice_sizes:
            parts.append(spaces.MultiDiscrete(sizes) if sizes[1:] else spaces.Discrete(sizes[0]))
        if actions.real_count:
            parts.append(spaces.Box(-np.inf, np.inf, (actions.real_count,)))
        self.action_space = spaces.Tuple(parts) if parts[1:] else parts[0]

    def encode(self, arrays: Arrays, mask: np.ndarray | None) -> np.ndarray:
        allowed = np.ones(self.actions.logit_count) if mask is None else mask
        vector, *images = self.inputs(arrays)
        parts = vector, *(image.transpose(0, 2, 3, 1) for image in images), allowed
        return np.concatenate(parts, axis=None, dtype=np.float32)

    def decode(self, action: Any) -> Action:
        parts = action if isinstance(self.action_space, spaces.Tuple) else [action]
        return Action(
            np.reshape(parts[0], (1, -1)) if self.actions.logit_count else None,
            np.reshape(parts[-1], (1, -1)) if self.actions.real_count else None,
        )


@dataclass
class Tally:
    """What a runner's environments did since the last one."""

    steps: int = 0
    episodes: list[Episode] = field(default_factory=list)
    statistics: Statistics = field(default_factory=dict)
    failure: Error | None = None


class Shared:
    """What the environments of one runner have in common."""

    def __init__(self, parcel: bytes, import_path: list[str]) -> None:
        sys.path += [folder for folder in import_path if folder not in sys.path]
        self.job: Job
        self.codec: Codec
        self.job, self.codec = cloudpickle.loads(parcel)
        self.count = 0
        self.tally = Tally()
        self._observations: list[Arrays] = []
        self._returns: list[float] = []
        self._rewards: list[float] = []
        self._batch_count = 0
        self._reward_normalizer = RewardNormalizer(1, chosen(self.job.config.gamma))
        rng = np.random.default_rng(self.job.config.seed)
        self._observation_monitor = ObservationMonitor(self.codec.observations, rng)

    def record_step(
        self, observation: Arrays, reward: float, previous_return: float
    ) -> tuple[float, float]:
        """Return the scaled reward, and the running return that includes the unscaled one."""
        config, normalizer = self.job.config, self._reward_normalizer
        self.tally.steps += 1
        if config.normalize_observations:
            self._observations.append(observation)
            if len(self._observations) == OBSERVATION_BATCH_SIZE:
                self._measure_observations()
        if not config.normalize_rewards:
            return reward, 0.0
        reward, statistics = normalizer.limit_reward(reward)
        if statistics:
            self.tally.statistics = merge(self.tally.statistics, statistics)
            if self._rewards and normalizer.is_outlier(max(map(abs, self._rewards))):
                self._rewards, self._returns = [], []  # the limit has fallen
        if normalizer.is_outlier(abs(previous_return) * (1 - chosen(config.gamma)) / 2):
            previous_return = 0.0
        running_return = chosen(config.gamma) * previous_return + reward
        self._rewards.append(reward)
        self._returns.append(running_return)
        return reward * (normalizer.scale or 1), running_return

    def drain(self) -> Tally:
        if self._observations:
            self._measure_observations()
        tally, self.tally = self.tally, Tally()
        if self._returns:
            tally.statistics[RETURN] = Moments.of(np.array(self._returns))
            tally.statistics[SQUARES] = Moments.of(np.square(self._rewards))
        self._returns, self._rewards, self._batch_count = [], [], 0
        return tally

    def use(self, statistics: Statistics) -> None:
        self.codec.inputs.use(statistics)
        self._observation_monitor.set_statistics(statistics)
        self._reward_normalizer.set_statistics(statistics)

    def _measure_observations(self) -> None:
        batches, self._observations = self._observations, []
        self._batch_count += 1
        statistics = self._observation_monitor.compute_statistics(
            batches,
            np.ones(len(batches), bool),
            is_sampled=self._batch_count <= MEASURED_BATCH_COUNT,
        )
        self.tally.statistics = merge(self.tally.statistics, statistics)


class RunnerEnv(gym.Env[np.ndarray, Any]):
    """It never raises, since RLlib would bury the cause. The tally carries it to the learner."""

    def __init__(self, context: Any) -> None:
        if "shared" not in context:  # a runner gives the same context to all its environments
            context["shared"] = Shared(context["parcel"], context["import_path"])
        self.shared: Shared = context["shared"]
        self._codec, self._config = self.shared.codec, self.shared.job.config
        self.observation_space = self._codec.observation_space
        self.action_space = self._codec.action_space
        self.shared.count += 1  # the learner's environment is number 0
        slot = max(0, context.worker_index - 1)
        self._index = slot * chosen(self._config.envs_per_worker) + self.shared.count
        self._rng = np.random.default_rng(building.seeds(4, self._config.seed, self._index))
        self._envs: Envs | None = None
        self._discounted = 0.0
        self._broken = False

    def reset(self, **_: Any) -> tuple[np.ndarray, dict[str, Any]]:
        return self._guarded(self._reset)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        return *self._guarded(self._step, action), {}

    def close(self) -> None:
        envs, self._envs = self._envs, None
        if envs:
            envs.close()

    def _guarded(
        self, call: Callable[..., Any], *args: Any
    ) -> tuple[np.ndarray, float, bool, bool]:
        if not self._broken:
            try:
                return call(*args)
            except Error as error:
                self.shared.tally.failure, self._broken = error, True
        return np.zeros(sum(self._codec.widths), np.float32), 0.0, False, False

    def _reset(self) -> tuple[np.ndarray]:
        source, first = self.shared.job.source, self._envs is None
        indices = range(self._index, self._index + 1)
        envs = self._envs = self._envs or building.build(source, self._config, indices)
        if first or not source.atari_args:  # a game resets itself, and goes on after a lost life
            envs.reset([int(self._rng.integers(2**30))])
        self._discounted = 0.0
        return (self._codec.encode(envs.observation, envs.mask),)

    def _step(self, action: Any) -> tuple[np.ndarray, float, bool, bool]:
        envs = chosen(self._envs)
        before, step = envs.observation, envs.step(self._codec.decode(action))
        reward, terminated = float(step.reward[0]), bool(step.terminated[0])
        reward, self._discounted = self.shared.record_step(before, reward, self._discounted)
        self.shared.tally.episodes += envs.episodes
        envs.episodes.clear()
        reached = (step.final, step.final_mask) if step.final else (envs.observation, envs.mask)
        truncated = bool(step.ended[0]) and not terminated
        return self._codec.encode(*reached), reward, terminated, truncated


def shared_of(runner: Any) -> Shared:
    return runner.env.unwrapped.envs[0].unwrapped.shared
