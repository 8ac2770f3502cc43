"""One task, with its action mask in each supported convention.

An episode has 10 steps and pays 1 for the action that equals the cue: the optimal return is 10.
Action 2 or 3 is forbidden, depending on the cue, and raises.
"""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

EPISODE_LENGTH = 10
CUE_SPACE = spaces.Box(-1, 1, (1,), np.float32)


class HiddenMaskEnv(gym.Env):
    """Does not publish its mask. Reuses the mask buffer."""

    observation_space = CUE_SPACE
    action_space = spaces.Discrete(4)

    def __init__(self):
        self.mask_buffer = np.ones(4, np.int8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        self.sample_cue()
        return self.get_observation(), self.get_info()

    def step(self, action):
        if not self.mask_buffer[action]:
            raise ValueError(f"action {action} is forbidden")
        reward = float(action == self.cue)
        self.step_count += 1
        self.sample_cue()
        terminated = self.step_count >= EPISODE_LENGTH
        return self.get_observation(), reward, terminated, False, self.get_info()

    def sample_cue(self):
        self.cue = int(self.np_random.integers(2))
        self.mask_buffer[2:] = self.cue == 0, self.cue == 1

    def get_observation(self):
        return np.array([2 * self.cue - 1], np.float32)

    def get_info(self):
        return {}


class InfoMaskEnv(HiddenMaskEnv):
    def get_info(self):
        return {"action_mask": self.mask_buffer}


class MethodMaskEnv(HiddenMaskEnv):
    """SB3-contrib's convention. The method raises in a terminal state."""

    def action_masks(self):
        if self.step_count >= EPISODE_LENGTH:
            raise IndexError("the episode is over")
        return self.mask_buffer


class ActionMasker(gym.Wrapper):
    """Has the interface of SB3-contrib's wrapper of this name."""

    def __init__(self, env, mask_function):
        super().__init__(env)
        self.mask_function = mask_function

    def action_masks(self):
        return self.mask_function(self.env)


def make_action_masker_env():
    env = ActionMasker(HiddenMaskEnv(), lambda inner: inner.mask_buffer.astype(bool).tolist())
    return gym.wrappers.TimeLimit(env, 2 * EPISODE_LENGTH)


class RllibMaskEnv(HiddenMaskEnv):
    observation_space = spaces.Dict(action_mask=spaces.Box(0, 1, (4,)), observations=CUE_SPACE)

    def get_observation(self):
        mask = self.mask_buffer.astype(np.float32)
        return {"action_mask": mask, "observations": super().get_observation()}


class PettingZooMaskEnv(HiddenMaskEnv):
    observation_space = spaces.Dict(
        observation=spaces.Discrete(2), action_mask=spaces.Box(0, 1, (4,), np.int8)
    )

    def get_observation(self):
        return {"observation": self.cue, "action_mask": self.mask_buffer}


class MultiDiscreteMaskEnv(MethodMaskEnv):
    """SB3-contrib's flat layout: the masks of the dimensions, concatenated."""

    action_space = spaces.MultiDiscrete([4, 3])

    def action_masks(self):
        return [*super().action_masks(), False, True, True]

    def step(self, action):
        if action[1] == 0:
            raise ValueError("action[1] = 0 is forbidden")
        return super().step(action[0])


class MultiBinaryMaskEnv(MethodMaskEnv):
    """SB3-contrib's flat layout: for each bit, whether 0 and whether 1 is allowed."""

    action_space = spaces.MultiBinary(2)

    def action_masks(self):
        return [True, True, self.cue == 0, self.cue == 1]

    def step(self, action):
        if action[1] != self.cue:
            raise ValueError(f"action[1] = {action[1]} is forbidden")
        return super().step(action[0])


class LateMaskEnv(HiddenMaskEnv):
    """Forbids nothing and gives no mask, except before the last step of an episode."""

    observation_space = spaces.Discrete(2)

    def sample_cue(self):
        super().sample_cue()
        if self.step_count != EPISODE_LENGTH - 1:
            self.mask_buffer[:] = 1

    def get_observation(self):
        return self.cue

    def get_info(self):
        return {} if self.mask_buffer.all() else {"action_mask": self.mask_buffer}
