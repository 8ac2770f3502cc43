"""REINFORCE (Williams 1992): the policy's weight is the return, less a baseline if there is one."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from a3c.agents.agent import Seat
from a3c.agents.policy_gradient import PolicyGradient
from a3c.agents.returns import advantages
from a3c.agents.rollout import Rollout, joined_actions, joined_masks
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays, concatenate
from a3c.models.network import Network

# So that memory is bounded where episodes never end, a return may leave out rewards that are
# discounted below this, or further away than this.
NEGLIGIBLE, FARTHEST = 1e-3, 10_000


class _Waiting(NamedTuple):
    rollout: Rollout
    rows: np.ndarray  # [T, B]: true until the step has been learned from
    last_values: np.ndarray  # [T, B]: the baseline's estimate of what a time limit cut off


class Reinforce(PolicyGradient):
    """Steps wait until their episode ends, however many rollouts that takes."""

    def __init__(self, network: Network, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._waiting: list[_Waiting] = []
        self._sample_count = 0
        fading = math.log(NEGLIGIBLE) / math.log(self._gamma) if 0 < self._gamma < 1 else math.inf
        self._horizon = math.ceil(min(fading, FARTHEST)) if self._gamma else 0

    def repeat_forward(self, rollout: Rollout) -> None:
        """`learn` makes its own forward pass, over steps of several rollouts."""

    def learn(self, rollout: Rollout, step: int) -> dict[str, float] | None:
        last_values = np.zeros(rollout.reward.shape)
        if self._config.baseline and rollout.cut.any():
            last_values[rollout.cut] = self.network.values(rollout.reached())[self._count :, 0]
        self._waiting.append(_Waiting(rollout, rollout.real.copy(), last_values))
        ready = self._ready()
        if not ready.any():
            return None
        returns = self._returns()[ready]
        self._sample_count = len(returns)
        observations, actions, masks = zip(*self._take(ready), strict=True)
        figures = self._learn_from(
            concatenate(observations),
            joined_actions(actions),
            joined_masks([(m, len(o[0])) for m, o in zip(masks, observations, strict=True)]),
            returns,
            step,
        )
        while self._waiting and not self._waiting[0].rows.any():
            del self._waiting[0]
        return figures

    def count_samples(self, rollout: Rollout) -> int:
        return self._sample_count

    def _ready(self) -> np.ndarray:
        """Return which of the waiting steps have their whole return."""
        over = np.concatenate([w.rollout.ended | w.rollout.terminated for w in self._waiting])
        known = np.logical_or.accumulate(over[::-1])[::-1]
        if len(known) > 2 * self._horizon:
            known[: len(known) - self._horizon] = True
        return known & np.concatenate([waiting.rows for waiting in self._waiting])

    def _returns(self) -> np.ndarray:
        parts = [(w.rollout.reward, w.rollout.terminated, w.rollout.ended) for w in self._waiting]
        reward, terminated, ended = map(np.concatenate, zip(*parts, strict=True))
        last_values = np.concatenate([waiting.last_values for waiting in self._waiting])
        nothing = np.zeros_like(reward)  # with no values and lambda 1, an advantage is the return
        reward = self._scaled(reward)
        return advantages(
            reward, nothing, last_values, terminated, ended, gamma=self._gamma, gae_lambda=1
        )

    def _take(self, ready: np.ndarray) -> Iterator[tuple[Arrays, Action, np.ndarray | None]]:
        by_rollout = np.split(ready, len(self._waiting))
        for (rollout, waiting, _), now in zip(self._waiting, by_rollout, strict=True):
            if len(rows := np.flatnonzero(now)):
                waiting &= ~now
                seen = [array[rows] for array in concatenate(rollout.observations[:-1])]
                action = Action(*(x if x is None else x[rows] for x in rollout.flat_actions()))
                mask = rollout.flat_mask()
                yield seen, action, None if mask is None else mask[rows]

    def _learn_from(
        self, seen: Arrays, action: Action, mask: np.ndarray | None, returns: np.ndarray, step: int
    ) -> dict[str, float]:
        network, real = self.network, np.ones(len(returns), bool)
        network.record_features(seen)
        if not self._config.baseline:
            outputs, into_policy = network.replay_outputs()
            figures, at_outputs, _ = self._loss(
                outputs, action, mask, weight=returns, error=0 * returns, real=real, step=step
            )
            into_policy(at_outputs)
            del figures["value_loss"]
            return figures
        outputs, values, backward = network.replay([seen], None, ~real)
        advantage = returns - values[:, 0]
        figures, *gradients = self._loss(
            outputs, action, mask, weight=advantage, error=advantage, real=real, step=step
        )
        backward(*gradients)
        return figures
