import numpy as np
import pytest
import torch
from gymnasium import spaces

from a3c.agents.advantage_normalizer import AdvantageNormalizer
from a3c.agents.policy_gradient import MAX_IMPORTANCE_RATIO
from a3c.agents.reward_normalizer import RewardNormalizer
from tests import toys
from tests.agents.oracles import plain_pass, scramble
from tests.helpers import RAW, make_workers

ACTION_SPACE = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))])


def compute_reference_terms(network, rollout):
    """Return each step's log-probability and value, by autograd."""
    terms = []
    for observation, action in zip(rollout.observations, rollout.actions, strict=False):
        outputs, value, _ = plain_pass(network, observation, None)
        choice = torch.distributions.Categorical(logits=outputs[:3])
        normal = torch.distributions.Normal(outputs[3:], network.distribution.log_std.exp())
        log_probability = choice.log_prob(torch.tensor(action.choices[0, 0]))
        terms.append(
            (log_probability + normal.log_prob(torch.tensor(action.reals)).sum(), value[0])
        )
    return map(torch.stack, zip(*terms, strict=True))


def test_gradient_at_new_weights_is_weighted_by_the_truncated_importance_ratio():
    settings = {"gamma": 0, "entropy": 0, "envs_per_worker": 1, "rollout": 64, **RAW}
    _, worker = make_workers(
        env=lambda: toys.AnySpaces(spaces.Box(-1, 1, (4,)), ACTION_SPACE), **settings
    )
    network, rollout = worker.agent.network, worker.collect()
    old_log_probability, _ = compute_reference_terms(network, rollout)
    scramble(worker)
    gradient = worker.compute(rollout, has_new_weights=True).gradient.copy()

    log_probability, value = compute_reference_terms(network, rollout)
    ratio = (log_probability - old_log_probability).exp().detach()
    assert ratio.min() < 1 and ratio.max() > MAX_IMPORTANCE_RATIO
    error = torch.from_numpy(rollout.reward[:, 0]) - value
    weight = ratio.clamp(max=MAX_IMPORTANCE_RATIO) * error.detach()
    worker.flat.gradient.fill(0)
    (-weight * log_probability + 0.5 * error**2).mean().backward()
    np.testing.assert_allclose(gradient, worker.flat.gradient, 1e-3, 1e-5 * np.abs(gradient).max())


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a3c", "model": {"memory": "lstm"}},
        {"algo": "q-actor-critic"},
        {"algo": "async-q"},
        {"algo": "async-sarsa"},
        {"algo": "garic"},
    ],
)
def test_repeated_forward_pass_at_the_same_weights_changes_nothing(settings):
    gradients = []
    for has_new_weights in (False, True):
        _, worker = make_workers(env="CartPole-v1", normalize_rewards=False, **settings)
        worker.step()
        gradients.append(worker.compute(worker.collect(), has_new_weights=has_new_weights).gradient)
    assert np.abs(gradients[0]).max() > 0
    np.testing.assert_allclose(*gradients, 1e-3, 1e-5 * np.abs(gradients[0]).max())


def test_dqn_workers_share_the_replay_batch_of_an_update():
    server, *workers = make_workers(16, env="CartPole-v1", algo="dqn", replay={"warm_up": 64})
    for worker in workers * 20:
        worker.step()
    assert server.status(drain=True).figures["batch_size"] == 64


def test_small_batches_are_standardized_by_the_moments_of_several():
    normalizer, rng = AdvantageNormalizer(50, RewardNormalizer(1, 0.9)), np.random.default_rng(0)
    batches = 5 + 3 * rng.normal(size=(600, 1)) + np.zeros(4)  # no variance within a batch
    results = [normalizer.normalize_advantages(batch, np.ones(4, bool)) for batch in batches]
    assert np.mean(results[100:]) == pytest.approx(0, abs=0.1)
    assert np.std(results[100:]) == pytest.approx(1, abs=0.1)
