"""GARIC (Berenji and Khedkar 1992): a critic's surprise tunes the labels of fuzzy rules."""

import numpy as np
import torch

from a3c.agents.agent import Agent, Seat
from a3c.agents.rollout import Rollout
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays, concatenate
from a3c.envs.vector import Step
from a3c.models.fuzzy import FuzzyNetwork, as_arrays, recommend
from a3c.models.fuzzy_inference import infer

# Bounds the exponent of the noise: the paper's reinforcement is within 1, but not every task's.
LARGEST_SURPRISE = 1.0


class Garic(Agent[FuzzyNetwork]):
    def __init__(self, network: FuzzyNetwork, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._last: Step | None = None
        self._value = np.zeros(seat.envs, np.float32)  # of the state that `_last` began from

    def begin(self, length: int, step: int) -> None:
        self._tables = self.network.tables()
        self._acting = as_arrays(self._tables)
        shape = length, self._count, len(self.network.noise)
        self._perturbations = self._rng.standard_normal(shape, np.float32)
        self._deviations = iter(self._perturbations * self.network.noise)

    def act(self, observation: Arrays, mask: np.ndarray | None) -> Action:
        """The stochastic action modifier: stray further after a step that disappointed."""
        value = self._judge(observation)
        deviation = next(self._deviations)
        if last := self._last:
            surprise = self._scaled(last.reward) + self._gamma * value - self._value
            surprise[last.ended if last.filler is None else last.ended | last.filler] = 0
            surprise = np.minimum(np.maximum(surprise, -LARGEST_SURPRISE), LARGEST_SURPRISE)
            deviation *= np.exp(-surprise)[:, None]
        self._value = value
        return self.network.act(recommend(self._acting, observation) + deviation, mask)

    def observe(self, step: Step) -> None:
        self._last = step

    def repeat_forward(self, rollout: Rollout) -> None:
        self._tables = self.network.tables()

    def learn(self, rollout: Rollout, step: int) -> dict[str, float]:
        """Descend mean(-credit * F / reach + value_weight * (R - v)^2) over the real steps."""
        network, real = self.network, rollout.real
        seen = concatenate(rollout.observations[:-1])
        values = network.critic.forward(torch.from_numpy(network.inputs(seen)[0]))
        outputs = infer(torch, self._tables, torch.from_numpy(seen[0]).float())
        value = values.detach().numpy().reshape(real.shape)
        errors = self._errors(rollout, value, self._judge(rollout.reached()))
        reinforcement = real * errors.reshape(real.shape)
        count = int(real.sum())
        recommended = outputs.detach().numpy().reshape(self._perturbations.shape)
        credit = self._credit(reinforcement, real, value, recommended)
        at_outputs = -credit.reshape(outputs.shape) / (network.reach * count)
        at_values = -2 * self._config.value_weight * reinforcement.ravel() / count
        gradients = [torch.from_numpy(x.astype(np.float32)) for x in (at_outputs, at_values)]
        torch.autograd.backward([outputs, values], gradients)
        return {
            "value_loss": float(np.square(reinforcement).sum()) / count,
            "reinforcement": float(reinforcement.sum()) / count,
        }

    def _credit(
        self, reinforcement: np.ndarray, real: np.ndarray, value: np.ndarray, outputs: np.ndarray
    ) -> np.ndarray:
        """Return [T, B, O]: how far each output should have leaned to its perturbation.

        The paper also multiplies by a sign that it takes from `value` and `outputs`. That form
        learns worse, and is left to benchmarks/garic.py.
        """
        if self._config.normalize_advantages:
            reinforcement = self._advantage_normalizer.normalize_advantages(reinforcement, real)
        return reinforcement[..., None] * self._perturbations

    def _judge(self, observation: Arrays) -> np.ndarray:
        return self.network.critic.values(self.network.inputs(observation)[0])
