"""Return estimators: pure functions of [T, B] arrays, steps by environments."""

import numpy as np


def advantages(
    reward: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    *,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Return GAE's advantages A. With lambda 1, A + value is the n-step return.

        delta[t] = reward[t] + gamma * next_value[t] * (not terminated[t]) - value[t]
        A[t] = delta[t] + gamma * lambda * A[t+1] * (not terminated[t] and not ended[t])

    next_value[t] is V of the state that step t reached, before any reset.
    """
    result: np.ndarray = reward + gamma * np.where(terminated, 0, next_value) - value
    carry = gamma * gae_lambda * ~(terminated | ended)
    for t in reversed(range(len(reward) - 1)):
        result[t] += carry[t] * result[t + 1]
    return result


def n_step_returns(
    reward: np.ndarray,
    next_value: np.ndarray,
    terminated: np.ndarray,
    ended: np.ndarray,
    *,
    gamma: float,
    n: int,
) -> np.ndarray:
    """Return G[t]: up to `n` discounted rewards, then the value of the state they reached.

    The sum stops early with its episode or the rollout, and a termination is worth 0.
    """
    one_step = result = reward + gamma * np.where(terminated, 0, next_value)
    goes_on = ~(terminated | ended)[:-1]
    for _ in range(min(n, len(reward)) - 1):
        longer = np.where(goes_on, reward[:-1] + gamma * result[1:], one_step[:-1])
        result = np.concatenate([longer, one_step[-1:]])
    return result


def running_returns(
    so_far: np.ndarray, reward: np.ndarray, ended: np.ndarray, *, gamma: float
) -> np.ndarray:
    """Return R[t] = gamma * R[t-1] + reward[t] within episodes. `so_far` [B] is carried on."""
    result, carry = np.empty_like(reward), gamma * ~ended
    for t in range(len(reward)):
        np.add(so_far, reward[t], out=result[t])
        np.multiply(result[t], carry[t], out=so_far)
    return result
