"""Registers the tasks of `a3c.envs.chain`."""

import gymnasium as gym

for _name in ("SparseChain", "SparseChainPixels"):
    gym.register(f"a3c/{_name}-v0", f"a3c.envs.chain:{_name}", max_episode_steps=40)
