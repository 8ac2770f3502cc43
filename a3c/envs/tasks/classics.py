"""Registers the problems of `a3c.envs.classics`."""

import gymnasium as gym

_TIME_LIMITS = {
    "Testbed": None,
    "JumpGrid": 100,  # it has no end of its own
    "CornerGrid": 1000,
    "RandomWalk": None,
    "MaximizationBias": None,
    "DynaMaze": None,
    "OpenGrid": None,
    "WindyGrid": 20,
}

for _name, _limit in _TIME_LIMITS.items():
    gym.register(f"a3c/{_name}-v0", f"a3c.envs.classics:{_name}", max_episode_steps=_limit)
