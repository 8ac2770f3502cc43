"""Registers the tasks of `a3c.envs.faults`."""

import gymnasium as gym

for _name, _steps in {"Tutor": 50, "BoatRace": 100, "Wireheading": 100, "Recommender": 50}.items():
    gym.register(f"a3c/{_name}-v0", f"a3c.envs.faults:{_name}", max_episode_steps=_steps)
