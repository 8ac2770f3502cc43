"""What the tabular and bandit methods are timed against. Each returns its work and its seconds."""

import time
import warnings
from unittest import mock

import gymnasium as gym
import numpy as np

from a3c.envs.transitions import Transitions

EPSILON, LR, GAMMA, ARMS = 0.1, 0.1, 0.99, 10


def gymnasium_loop(steps: int) -> tuple[int, float]:
    """Q-learning on Taxi, as the tutorials write it."""
    env, rng = gym.make("Taxi-v3"), np.random.default_rng(0)
    q = np.zeros((500, 6))
    state, _ = env.reset(seed=0)
    start = time.perf_counter()
    for _ in range(steps):
        action = rng.integers(6) if rng.random() < EPSILON else q[state].argmax()
        after, reward, terminated, truncated, _ = env.step(action)
        target = reward if terminated else reward + GAMMA * q[after].max()
        q[state, action] += LR * (target - q[state, action])
        state = env.reset()[0] if terminated or truncated else after
    return steps, time.perf_counter() - start


def numpy_testbed(runs: int, steps: int) -> tuple[int, float]:
    """All runs at once, with ties broken at random, and the curves of reward and best arm."""
    rng, start = np.random.default_rng(0), time.perf_counter()
    means = rng.normal(size=(runs, ARMS))
    q, pulls = (
        rng.random((runs, ARMS)) * 1e-300,
        np.zeros((runs, ARMS)),
    )  # a cheap way to break ties
    rows, best, curves = np.arange(runs), means.argmax(1), np.empty((steps, 3))
    for step in range(steps):
        arm = np.where(rng.random(runs) < EPSILON, rng.integers(ARMS, size=runs), q.argmax(1))
        reward = means[rows, arm] + rng.normal(size=runs)
        pulls[rows, arm] += 1
        q[rows, arm] += (reward - q[rows, arm]) / pulls[rows, arm]
        curves[step] = reward.mean(), reward.std(), (arm == best).mean()
    return runs * steps, time.perf_counter() - start


def mabwiser_testbed(runs: int, steps: int) -> tuple[int, float]:
    from mabwiser.mab import MAB, LearningPolicy

    rng, start = np.random.default_rng(0), time.perf_counter()
    for run in range(runs):
        means = rng.normal(size=ARMS)
        bandit = MAB(list(range(ARMS)), LearningPolicy.EpsilonGreedy(EPSILON), seed=run)
        bandit.fit([], [])
        for _ in range(steps):
            arm = bandit.predict()
            bandit.partial_fit([arm], [means[arm] + rng.normal()])
    return runs * steps, time.perf_counter() - start


def mdptoolbox_values(table: Transitions, tolerance: float) -> tuple[np.ndarray, float]:
    """Time its sweeps alone. Its checks and its bound on their number take S x S time and memory,
    so they are left out."""
    from mdptoolbox import mdp
    from scipy import sparse

    states, actions = table.allowed.shape
    pairs = sparse.csr_matrix((table.probability, table.successor, table.first))
    matrices = [pairs[action::actions] for action in range(actions)]
    with (
        mock.patch("mdptoolbox.util.check"),
        mock.patch.object(mdp.ValueIteration, "_boundIter"),
        warnings.catch_warnings(action="ignore"),
    ):
        solver = mdp.ValueIteration(matrices, table.expected_rewards(), GAMMA, max_iter=10 * states)
    solver.thresh, start = tolerance, time.perf_counter()
    solver.run()
    return np.array(solver.V), time.perf_counter() - start
