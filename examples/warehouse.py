"""A simulator of one's own: keep a shop stocked. Run `a3c train env=warehouse:Warehouse-v0`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

CAPACITY, PALLET = 40, 5
MEAN_DEMAND = (2, 2, 3, 3, 8, 14, 1)  # by weekday


class Warehouse(gym.Env):
    observation_space = spaces.Dict(stock=spaces.Box(0, CAPACITY, (1,)), day=spaces.Discrete(7))
    action_space = spaces.Discrete(5)  # pallets to order

    def __init__(self, storage_cost: float = 0.2) -> None:
        self.storage_cost = storage_cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = self.day = self.missed = 0
        return self.observe(), self.info()

    def step(self, action):
        self.stock += PALLET * int(action)
        demand = self.np_random.poisson(MEAN_DEMAND[self.day])
        sold = min(demand, self.stock)
        self.stock -= sold
        self.missed += demand - sold
        self.day = (self.day + 1) % 7
        reward = sold - self.storage_cost * self.stock - (3 if action else 0)
        return self.observe(), reward, False, False, self.info()

    def observe(self):
        return {"stock": np.float32([self.stock]), "day": self.day}

    def info(self):
        fits = self.stock + PALLET * np.arange(5) <= CAPACITY
        return {"action_mask": fits, "missed_sales": self.missed}


gym.register("Warehouse-v0", entry_point=Warehouse, max_episode_steps=70)
