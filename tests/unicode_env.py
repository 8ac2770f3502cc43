"""A simulator with non-ASCII names everywhere. Tests copy it to a module with such a name too."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

TEXT = "é 東京 🚀"


class Entrepôt(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, libellé="", render_mode=None):
        assert libellé == TEXT, ascii(libellé)
        self.render_mode = render_mode
        box = spaces.Box(-1, 1, (1,))
        self.observation_space = spaces.Dict({TEXT: box, "température": box})
        self.action_space = spaces.Dict({f"action {TEXT}": spaces.Discrete(2)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        print(TEXT)
        return self.create_observation(), {}

    def step(self, action):
        self.step_count += 1
        reward = float(action[f"action {TEXT}"])
        return self.create_observation(), reward, self.step_count == 5, False, {TEXT: 1.0}

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)

    def create_observation(self):
        return {key: self.np_random.random(1, np.float32) for key in self.observation_space}


gym.register("東京/Entrepôt-v0", Entrepôt)
