import numpy as np
import pytest

from a3c.agents.reward_normalizer import RewardNormalizer
from a3c.models.reward_statistics import REWARD_OUTLIERS, merge_statistics


def feed_rewards(rewards, worker_count=1):
    """Give batches of 50 one-step episodes to the workers in turn, and sample 1 in 7."""
    normalizers, statistics = [RewardNormalizer(50, 0.9) for _ in range(worker_count)], {}
    for index, batch in enumerate(rewards.reshape(-1, 1, 50)):
        normalizer = normalizers[index % worker_count]
        normalizer.set_statistics(statistics)
        increment = normalizer.compute_statistics(
            batch,
            np.ones((1, 50), bool),
            np.ones((1, 50), bool),
            is_sampled=index % 7 == 0,
            sampling_rate=1 / 7,
        )
        statistics = merge_statistics(statistics, increment)
    normalizer.set_statistics(statistics)
    return normalizer, statistics


def sample_rewards(probability=0.5):
    return (np.random.default_rng(0).random(20_000) < probability).astype(float)


@pytest.mark.parametrize("probability", [0.5, 0.01])
@pytest.mark.parametrize("index", [0, 9_000])
@pytest.mark.parametrize("value", [-1e9, 1e4])
def test_isolated_outlier_is_counted_and_clipped(probability, index, value):
    rewards = sample_rewards(probability)
    rewards[:50] *= probability == 0.5  # so a sparse task's first nonzero reward is the outlier
    expected_scale = feed_rewards(rewards)[0].scale
    rewards[index] = value
    normalizer, statistics = feed_rewards(rewards)
    assert normalizer.scale == pytest.approx(expected_scale, rel=0.2)
    assert statistics[REWARD_OUTLIERS].samples == 1
    assert normalizer.has_pending_outlier == (value == 1e4)  # 1e9 would not count if it recurred
    assert abs(normalizer.scale_rewards(np.array([value]))[0]) <= 2 * normalizer.scale


def test_one_extreme_outlier_in_each_worker_is_not_a_recurrence():
    rewards = sample_rewards()
    rewards[5_000:5_800:50] = 1e9
    normalizer, statistics = feed_rewards(rewards, worker_count=16)
    assert normalizer.scale == pytest.approx(2, rel=0.1)
    assert statistics[REWARD_OUTLIERS].samples == 16


@pytest.mark.parametrize("value", [-3000, 1e9])
def test_recurring_reward_is_scaled_linearly(value):
    rewards = sample_rewards()
    rewards[525::1000] = value
    normalizer, _ = feed_rewards(rewards)
    ordinary, rare = normalizer.scale_rewards(np.array([1.0, value]))
    assert rare / ordinary == pytest.approx(value) and abs(rare) <= 32
    assert normalizer.has_rare_reward
    assert normalizer.event_interval == pytest.approx(1000, rel=0.5)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_light_tailed_rewards_are_only_scaled(scale):
    rewards = scale * np.random.default_rng(0).normal(size=20_000)
    normalizer, statistics = feed_rewards(rewards)
    np.testing.assert_allclose(normalizer.scale_rewards(rewards), rewards / scale, rtol=0.05)
    assert normalizer.event_interval is None and REWARD_OUTLIERS not in statistics


def test_outlier_as_first_nonzero_reward_is_removed_from_the_running_return():
    normalizer, statistics = RewardNormalizer(1, 0.99), {}
    valid_mask = np.ones((1, 1), bool)
    for reward in [1e9, *[1.0] * 50]:
        increment = normalizer.compute_statistics(
            np.array([[reward]]), valid_mask, ~valid_mask, is_sampled=True
        )
        normalizer.set_statistics(statistics := merge_statistics(statistics, increment))
    assert 0.01 < normalizer.scale < 1


def test_sparse_rewards_of_one_magnitude_are_not_a_heavy_tail():
    assert feed_rewards(sample_rewards(0.002))[0].event_interval is None


def test_outliers_of_many_environments_at_once_do_not_become_the_norm():
    normalizers, statistics = [RewardNormalizer(8, 0.99) for _ in range(2)], {}
    valid_mask = np.ones((1, 8), bool)
    for step in range(12):
        rewards = np.full((1, 8), 1e9) if step == 10 else np.eye(1, 8)
        for normalizer in normalizers:
            normalizer.set_statistics(statistics)
            new = normalizer.compute_statistics(rewards, valid_mask, valid_mask, is_sampled=True)
            statistics = merge_statistics(statistics, new)
    assert normalizers[0].is_outlier(1e9) and normalizers[0].scale > 0.1
