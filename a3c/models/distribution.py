"""The policy's distribution: independent categoricals for choices, Gaussians for reals."""

import math

import numpy as np
import torch
from torch import nn

from a3c.envs.actions import Action, ActionMap

# Finite, so that 0 * log(0) stays 0. Padding is lower still: if a mask forbids every action,
# the one drawn is still inside the space.
FORBIDDEN, PADDING = -1e9, -2e9
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(nn.Module):
    """Reads the policy head's outputs: every choice's logits, then the means of the reals."""

    def __init__(self, actions: ActionMap, initial_std: float) -> None:
        super().__init__()
        sizes = np.array(actions.choice_sizes, np.int64)
        self._logits, self._reals = actions.logit_count, actions.real_count
        self.width = self._logits + self._reals
        self._grid = (len(sizes), int(sizes.max(initial=0)))
        # Choices of unequal sizes are padded to one grid.
        self._slots = slots = np.arange(self._grid[1])
        self._padding = slots >= sizes[:, None]
        self._gather = None
        if self._padding.any():
            self._gather = np.where(self._padding, 0, (sizes.cumsum() - sizes)[:, None] + slots)
        if self._reals:
            self.log_std = nn.Parameter(torch.full((self._reals,), math.log(initial_std)))

    def noise(self, rng: np.random.Generator, *batch: int) -> np.ndarray:
        """Added to the outputs, this makes `choose` a sample (the Gumbel-max trick for choices)."""
        parts = [rng.gumbel(size=(*batch, self._logits))]
        if self._reals:
            parts.append(
                rng.normal(size=(*batch, self._reals)) * self.log_std.detach().exp().numpy()
            )
        return np.concatenate(parts, -1, dtype=np.float32)

    def choose(self, outputs: np.ndarray, mask: np.ndarray | None) -> Action:
        """Return the most likely action."""
        choices = self._logit_grid(outputs, mask).argmax(2) if self._logits else None
        return Action(choices, outputs[:, self._logits :] if self._reals else None)

    def differentiate(
        self,
        outputs: np.ndarray,
        action: Action,
        mask: np.ndarray | None,
        weight: np.ndarray,
        bonus: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each row's log-probability and entropy, and the gradient at `outputs` of

            -sum(weight * log-probability + bonus * entropy).

        That of `log_std` is added to its own.
        """
        log_probability, entropy = np.zeros((2, len(outputs)), np.float32)
        gradient = np.empty_like(outputs)
        if action.choices is not None:
            log_p = self._compute_log_softmax(outputs, mask)
            p, taken = np.exp(log_p), self._slots[:, None] == action.choices.T[:, None]
            entropies = -(p * log_p).sum(1, keepdims=True)
            log_probability += (log_p * taken).sum((0, 1))
            entropy += entropies.sum((0, 1))
            at_grid = weight * (p - taken) + bonus * p * (log_p + entropies)
            at_logits = at_grid[~self._padding].T
            gradient[:, : self._logits] = at_logits if mask is None else at_logits * mask
        if action.reals is not None:
            assert self.log_std.grad is not None
            log_std = self.log_std.detach().numpy()
            z = (action.reals - outputs[:, self._logits :]) * np.exp(-log_std)
            spread = log_std.sum() + self._reals * LOG_SQRT_2PI
            log_probability -= 0.5 * (z * z).sum(1) + spread
            entropy += spread + 0.5 * self._reals
            gradient[:, self._logits :] = -weight[:, None] * z * np.exp(-log_std)
            self.log_std.grad.numpy()[:] += weight @ (1 - z * z) - bonus.sum()
        return log_probability, entropy, gradient

    def compute_log_probability(
        self,
        outputs: np.ndarray,
        action: Action,
        mask: np.ndarray | None,
        log_std: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each row's log-probability, with an earlier `copy_log_std` if one is given."""
        log_probability = np.zeros(len(outputs), np.float32)
        if action.choices is not None:
            taken = self._slots[:, None] == action.choices.T[:, None]
            log_probability += (self._compute_log_softmax(outputs, mask) * taken).sum((0, 1))
        if action.reals is not None:
            log_std = self.copy_log_std() if log_std is None else log_std
            z = (action.reals - outputs[:, self._logits :]) * np.exp(-log_std)
            log_probability -= 0.5 * (z * z).sum(1) + (log_std.sum() + self._reals * LOG_SQRT_2PI)
        return log_probability

    def copy_log_std(self) -> np.ndarray:
        return self.log_std.detach().numpy().copy() if self._reals else np.empty(0, np.float32)

    def compute_gaussian_entropy(self) -> float:
        """Return the continuous actions' part of the entropy, which is the same in every state."""
        if not self._reals:
            return 0.0
        return float(self.log_std.detach().sum()) + self._reals * (LOG_SQRT_2PI + 0.5)

    def _compute_log_softmax(self, outputs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return [K, N, B]: sums are vectorized over the batch, not over a handful of actions."""
        log_p = self._logit_grid(outputs, mask).transpose(1, 2, 0).copy()
        log_p -= log_p.max(1, keepdims=True)
        log_p -= np.log(np.exp(log_p).sum(1, keepdims=True))
        return log_p

    def _logit_grid(self, outputs: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """Return [B, K, N]: for each of K choices, the logits of up to N options."""
        logits = outputs[:, : self._logits]
        if mask is not None:
            logits = np.where(mask, logits, FORBIDDEN)
        if self._gather is not None:
            logits = np.where(self._padding, PADDING, logits[:, self._gather])
        return logits.reshape(-1, *self._grid)
