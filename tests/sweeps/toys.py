"""An environment whose return is known whatever the policy, so a sweep's ranking is too."""

import os
import time

from tests.toys import Counter


class Pays(Counter):
    """Each episode returns `amount`. With a `gate`, it is slow until GATE-AMOUNT exists."""

    def __init__(self, amount=1, gate=None, note=None):
        super().__init__(length=1)
        self.amount, self.gate = amount, gate
        if note:
            with open(note, "a") as file:
                print(os.getpid(), file=file)

    def step(self, action):
        if self.amount == "raise":
            raise RuntimeError("the pump is dry")
        if self.amount == "crash":
            os._exit(1)
        if self.amount == "hang":
            time.sleep(600)
        if self.gate and not os.path.exists(f"{self.gate}-{self.amount}"):
            time.sleep(0.02)
        observation, _, *rest = super().step(action)
        return observation, float(self.amount), *rest
