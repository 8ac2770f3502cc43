"""The advantage actor-critic of A3C and A2C."""

import numpy as np
import torch

from a3c.agents.agent import Seat
from a3c.agents.auxiliary import Auxiliary, Played
from a3c.agents.policy_gradient import PolicyGradient
from a3c.agents.rollout import Rollout
from a3c.config.settings import Config
from a3c.envs.vector import Step
from a3c.models.memory import State, forget
from a3c.models.network import Network


class ActorCritic(PolicyGradient):
    """The policy's weight and the critic's error are both the advantage, R - V."""

    def __init__(self, network: Network, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._auxiliary = network.auxiliary and Auxiliary(network, config, seat, self._errors)

    def begin(self, length: int, step: int) -> None:
        super().begin(length, step)
        self._first_state = self._state
        self._states: list[State] = []  # after each step, before any forgetting
        self.network.encoder.record()

    def observe(self, step: Step) -> None:
        if self._state:  # a filler step has shown the last episode's end to the memory
            self._states.append(self._state)
            over = step.ended if step.filler is None else step.ended | step.filler
            self._state = forget(self._state, over)

    def learn(self, rollout: Rollout, step: int) -> dict[str, float]:
        outputs, values, backward = self.network.replay(
            rollout.observations[:-1], self._first_state, rollout.ended | ~rollout.real
        )
        advantage = self._errors(rollout, values, self._reached_values(rollout))
        figures, *gradients = self._loss(
            outputs,
            rollout.flat_actions(),
            rollout.flat_mask(),
            weight=advantage,
            error=advantage,
            real=rollout.real.ravel(),
            step=step,
        )
        backward(*gradients)
        if self._auxiliary:
            played = Played(rollout, self._first_state, self._reached_state(rollout))
            figures |= self._auxiliary.learn(played)
        return figures

    def _reached_values(self, rollout: Rollout) -> np.ndarray:
        return self.network.values(rollout.reached(), self._reached_state(rollout))[:, 0]

    def _reached_state(self, rollout: Rollout) -> State | None:
        state = self._state
        if state:
            rows = torch.from_numpy(rollout.cut)
            hidden, cell = (
                torch.cat([now, torch.stack([s[part] for s in self._states])[rows]])
                for part, now in enumerate(state)
            )
            state = hidden, cell
        return state
