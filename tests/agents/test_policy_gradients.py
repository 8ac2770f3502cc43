import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from tests import toys
from tests.agents.oracles import allowed, check_gradient, plain_pass, scramble, transitions
from tests.helpers import RAW, make_workers

SETTINGS = {"gamma": 0.9, "entropy": 0.1, "envs_per_worker": 3, **RAW}
PICTURE = spaces.Box(0, 255, (3, 20, 18), np.uint8)
ENVS = pytest.mark.parametrize(
    "env",
    [
        lambda: toys.Counter(length=5),
        lambda: toys.Masked(truncate=True),
        lambda: toys.AnySpaces(PICTURE, spaces.Discrete(3)),
    ],
    ids=["terminated", "masked", "image"],
)


def term(outputs, mask, action, weight, error):
    policy = torch.distributions.Categorical(logits=allowed(outputs, mask))
    return -weight * policy.logits[action] - 0.1 * policy.entropy() + 0.5 * error**2


def total(terms):
    return terms["policy_loss"] - 0.1 * terms["entropy"] + 0.5 * terms.get("value_loss", 0)


@ENVS
@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_descends_the_loss_of_whole_episodes_that_span_rollouts(env, baseline):
    _, worker = make_workers(env=env, algo="reinforce", baseline=baseline, rollout=2, **SETTINGS)
    scramble(worker)
    network, episodes, checked = worker.agent.network, [[], [], []], 0
    for _ in range(8):
        rollout = worker.collect()
        worker.flat.gradient.fill(0)
        terms, losses = worker.agent.learn(rollout, 0), []
        for b, episode in enumerate(episodes):
            for *row, step, reached, _ in transitions(rollout, b):
                episode.append((*row, step.reward[b]))
                cut = baseline and not step.terminated[b]
                later = plain_pass(network, reached, None)[1].item() if cut else 0
                while step.ended[b] and episode:
                    seen, mask, action, reward = episode.pop()
                    later = reward + 0.9 * later
                    outputs, value, _ = plain_pass(network, seen, None)
                    error = later - value[0] if baseline else 0
                    losses.append(
                        term(outputs, mask, action, error.item() if baseline else later, error)
                    )
        assert (terms is None) == (not losses)
        if losses:
            check_gradient(worker, total(terms), sum(losses) / len(losses))
            checked += 1
    assert checked >= 3


def test_reinforce_learns_in_bounded_memory_where_no_episode_ends():
    env = lambda: toys.Counter(length=10**9)  # noqa: E731
    server, worker = make_workers(env=env, algo="reinforce", rollout=10, **SETTINGS)
    for _ in range(100):
        worker.step()
        assert len(worker.agent._waiting) <= 14  # twice the 66 steps in which 0.9 fades to 0.001
    assert server.counters.updates >= 10


@ENVS
def test_the_q_actor_critic_descends_the_written_loss(env):
    _, worker = make_workers(env=env, algo="q-actor-critic", rollout=7, gae_lambda=0, **SETTINGS)
    scramble(worker)
    agent, network, rollout = worker.agent, worker.agent.network, worker.collect()
    make, told = agent._promise.make, []
    agent._promise.make = lambda *given: told.append(make(*given)) or told[0]
    terms, loss = agent.learn(rollout, 0), 0
    drawn = told[0][21:]

    def critic(arrays, mask):
        outputs, heads, _ = plain_pass(network, arrays, None)
        return outputs, heads[0] + heads[1:] - heads[1:] @ allowed(outputs, mask).softmax(
            0
        ).detach()

    following = np.concatenate([rollout.choices[3:], drawn[:3]]).reshape(7, 3)
    following[rollout.cut] = drawn[3:]
    for b in range(3):
        for t, (seen, mask, action, step, reached, there) in enumerate(transitions(rollout, b)):
            target = step.reward[b]
            if not step.terminated[b]:
                assert there is None or there[following[t, b]]
                target += 0.9 * critic(reached, there)[1][following[t, b]].item()
            outputs, q = critic(seen, mask)
            loss += term(outputs, mask, action, q[action].item(), target - q[action]) / 21
    check_gradient(worker, total(terms), loss)


class Corridor(gym.Env):
    """Sutton and Barto's example 13.1: three states that look alike, the second reversed."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at = max(0, self.at + (1 if action != (self.at == 1) else -1))
        return 0, -1.0, self.at == 3, False, {}


@pytest.mark.slow
def test_reinforce_finds_the_best_random_policy_of_the_short_corridor(train):
    settings = {"gamma": 1, "entropy": 0, "lr": 1e-3, "evaluation.episodes": 0}
    policy = a3c.load(train(env=Corridor, algo="reinforce", steps=150_000, **settings))
    policy.reset(0)
    right = np.mean([policy.act(0, sample=True) for _ in range(5000)])
    assert right == pytest.approx(0.586, abs=0.04)
