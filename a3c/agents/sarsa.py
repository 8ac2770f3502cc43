"""SARSA learns from the action that is really taken next, even after a rollout's last step."""

import numpy as np

from a3c.agents.rollout import Rollout
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays


class Promise:
    """Holds the actions that a gradient assumed, for the first step of the next rollout."""

    def __init__(self) -> None:
        self._action: Action | None = None

    def make(self, rollout: Rollout, drawn: Action) -> np.ndarray:
        """Take actions for `rollout.reached()`. Return those of the rollout, and then these."""
        assert drawn.choices is not None
        self._action = Action(drawn.choices[: rollout.reward.shape[1]], None)
        self._observation = rollout.observations[-1]
        self._is_mid_episode = rollout.real[-1] & ~rollout.ended[-1]
        return np.concatenate([rollout.choices, drawn.choices[:, 0]])

    def keep(self, otherwise: Action, observation: Arrays) -> Action:
        action, self._action = self._action, None
        if action is None:
            return otherwise
        if observation is self._observation:
            return action
        # A deferred reset has arrived since, so its row's action answers an obsolete observation.
        assert action.choices is not None and otherwise.choices is not None
        is_kept = self._is_mid_episode[:, None]
        return Action(np.where(is_kept, action.choices, otherwise.choices), None)
