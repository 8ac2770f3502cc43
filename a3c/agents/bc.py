"""Behaviour cloning: minimises -log pi(a | s) over the demonstrations."""

from typing import cast

import numpy as np

from a3c.agents.actor_critic import ActorCritic
from a3c.agents.agent import Seat
from a3c.agents.rollout import Rollout, joined_actions
from a3c.config.settings import Config
from a3c.envs.playback import Shown
from a3c.models.network import Network


class BehaviourCloning(ActorCritic):
    """Its steps are a `Playback`'s. The critic stays untrained, for a later `init_from`."""

    def __init__(self, network: Network, config: Config, seat: Seat) -> None:
        super().__init__(network, config.model_copy(update={"gamma": 0.0}), seat)

    def learn(self, rollout: Rollout, step: int) -> dict[str, float]:
        outputs, values, backward = self.network.replay(
            rollout.observations[:-1], self._first_state, rollout.ended
        )
        shown = joined_actions([each.action for each in cast(list[Shown], rollout.steps)])
        share = np.full(len(outputs), 1 / len(outputs), np.float32)
        log_p, entropy, at_outputs = self._distribution.differentiate(
            outputs, shown, rollout.flat_mask(), share, 0 * share
        )
        backward(at_outputs, np.zeros_like(values))
        return {"policy_loss": -float(log_p @ share), "entropy": float(entropy @ share)}
