"""Maximum causal entropy inverse RL (Ziebart 2010) on a table, whose own reward is never read."""

import numpy as np

from a3c.envs.transitions import Transitions

# The reward is a sum of these terms. Each has a normal prior with this deviation, so that what
# the demonstrations leave open is explained by the broadest term that can.
DEVIATIONS = {"step": 10.0, "action": 1.0, "state": 1.0, "last state": 10.0, "pair": 0.3}


class Soft:
    """The soft-optimal policy of a reward [S, A], in episodes of at most `horizon` steps.

        Q_t = r + gamma P V_{t+1},  V_t = logsumexp Q_t,  pi_t = exp(Q_t - V_t)

    V is 0 after the horizon and after a termination.
    """

    def __init__(self, table: Transitions, gamma: float, horizon: int) -> None:
        self._table, self._horizon = table, horizon
        self._weight = np.where(table.terminal, 0, gamma * table.probability)
        self._pairs = np.repeat(np.arange(table.allowed.size), np.diff(table.first))

    def log_chances(self, reward: np.ndarray) -> np.ndarray:
        """Return log pi as [H, S, A]."""
        result, values = np.empty((self._horizon, *reward.shape)), np.zeros(len(reward))
        reward = np.where(self._table.allowed, reward, -np.inf)
        for t in reversed(range(self._horizon)):
            q = self._backed_up(reward, values).T.copy()  # sums are quicker over the first axis
            best = q.max(0)
            values = best + np.log(np.exp(q - best).sum(0))
            result[t] = (q - values).T
        return result

    def best_values(self, reward: np.ndarray) -> np.ndarray:
        """Return Q_0 of the optimal policy, with no entropy."""
        q = reward = np.where(self._table.allowed, reward, -np.inf)
        for _ in range(self._horizon - 1):
            q = self._backed_up(reward, q.max(1))
        return q

    def likelihood(self, reward: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the log-likelihood of `counts` [T, S, A], and its gradient in the reward.

        In expectation that is the expert's visits less the policy's. Here the policy takes over
        from every demonstrated state, so the luck of the expert's transitions adds no noise, and
        an episode may stop short.
        """
        log_p = self.log_chances(reward)
        gradient, flow = np.zeros_like(reward), np.zeros(len(reward))
        for t, chances in enumerate(np.exp(log_p)):
            shown = t < len(counts)
            mass = (flow - counts[t].sum(1) if shown else flow)[:, None] * chances
            if shown:
                mass += counts[t]
            gradient += mass
            moved = self._weight * mass.ravel()[self._pairs]
            flow[:] = np.bincount(self._table.successor, moved, len(flow))
        taken = counts > 0
        return float(counts[taken] @ log_p[: len(counts)][taken]), gradient

    def _backed_up(self, reward: np.ndarray, values: np.ndarray) -> np.ndarray:
        ahead = np.bincount(self._pairs, self._weight * values[self._table.successor], reward.size)
        return reward + ahead.reshape(reward.shape)


class Terms:
    """The linear map from a vector, in units of `DEVIATIONS`, to the reward [S, A]."""

    def __init__(self, table: Transitions) -> None:
        states, actions = self._shape = table.allowed.shape
        pairs = np.arange(states * actions)
        outcomes = np.repeat(pairs, np.diff(table.first))[table.terminal]
        entries = {  # the term's size; then each entry's pair, place in the term, and weight
            "step": (1, pairs, 0 * pairs, 1.0),
            "action": (actions, pairs, pairs % actions, 1.0),
            "state": (states, pairs, pairs // actions, 1.0),
            "last state": (
                states,
                outcomes,
                table.successor[table.terminal],
                table.probability[table.terminal],
            ),
            "pair": (len(pairs), pairs, pairs, 1.0),
        }
        self.size, parts = 0, []
        for name, (size, rows, places, weight) in entries.items():
            parts.append((rows, self.size + places, np.full(len(rows), DEVIATIONS[name]) * weight))
            self.size += size
        self._rows, self._columns, self._weights = map(np.concatenate, zip(*parts, strict=True))

    def reward(self, vector: np.ndarray) -> np.ndarray:
        return np.bincount(self._rows, self._weights * vector[self._columns]).reshape(self._shape)

    def pass_back(self, gradient: np.ndarray) -> np.ndarray:
        return np.bincount(self._columns, self._weights * gradient.ravel()[self._rows], self.size)
