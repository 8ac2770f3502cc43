"""Environments with outliers, constant features and rare large rewards."""

import gymnasium as gym
import numpy as np


class SignEnv(gym.Env):
    """10 steps; reward 1 if the action matches the sign of the cue. Optimal return 10, random 5.

    The observation is [offset + scale * cue, constant], or an image filled with the first value.
    At step `outlier_step` of each instance, the
    `outlier_kind` ("observation" or "reward") is `outlier_value`.
    """

    action_space = gym.spaces.Discrete(2)

    def __init__(
        self,
        outlier_kind=None,
        outlier_step=0,
        outlier_value=1e9,
        offset=0.0,
        scale=1.0,
        constant=0.5,
        is_image=False,
    ):
        self.outlier_kind, self.outlier_step = outlier_kind, outlier_step
        self.outlier_value, self.offset, self.scale = outlier_value, offset, scale
        self.constant, self.total_step_count = constant, 0
        shape = (16, 16, 1) if is_image else (2,)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.sample_observation(), {}

    def step(self, action):
        reward = float(action == (self.cue > 0))
        observation = self.sample_observation()
        if self.total_step_count == self.outlier_step:
            if self.outlier_kind == "reward":
                reward = self.outlier_value
            elif self.outlier_kind == "observation":
                observation.flat[0] = self.outlier_value
        self.step_count += 1
        self.total_step_count += 1
        return observation, reward, self.step_count >= 10, False, {}

    def sample_observation(self):
        self.cue = 1 if self.np_random.random() < 0.5 else -1
        value = self.offset + self.scale * self.cue
        observation = np.full(self.observation_space.shape, value, np.float32)
        observation.flat[-1] = self.constant
        return observation


class RareRewardEnv(gym.Env):
    """Action 0 has reward 0. Action 1 has `reward`, plus `rare_reward` with `probability`.

    With `is_contextual`, the two actions are swapped where the observation is negative.
    """

    observation_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(
        self,
        reward=1.0,
        rare_reward=-3000.0,
        probability=0.001,
        episode_length=1,
        is_contextual=False,
    ):
        self.reward, self.rare_reward, self.probability = reward, rare_reward, probability
        self.episode_length, self.is_contextual = episode_length, is_contextual

    def get_optimal_action(self, cue):
        is_risk_better = self.reward + self.probability * self.rare_reward > 0
        return int(is_risk_better != (self.is_contextual and cue < 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.sample_observation(), {}

    def step(self, action):
        reward = 0.0
        if bool(action) != (self.is_contextual and self.cue < 0):
            reward = self.reward + self.rare_reward * (self.np_random.random() < self.probability)
        self.step_count += 1
        return self.sample_observation(), reward, self.step_count >= self.episode_length, False, {}

    def sample_observation(self):
        self.cue = 1.0 if self.np_random.random() < 0.5 else -1.0
        return np.array([self.cue], np.float32)
