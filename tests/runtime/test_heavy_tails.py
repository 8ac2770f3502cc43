import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from a3c.baselines.rllib_heavy_tails import HeavyTailAdapter
from a3c.config.settings import Config
from a3c.runtime.heavy_tails import HeavyTailCorrection
from a3c.runtime.messages import Stop
from tests.helpers import make_workers
from tests.numeric_envs import RareRewardEnv

PENALTY = {"rare_reward": -1000.0, "probability": 0.003}  # action 1 has the mean -2
SMALL_PENALTY = {"rare_reward": -100.0, "probability": 0.003}  # 0.7
JACKPOT = {"reward": -1.0, "rare_reward": 1000.0, "probability": 0.003}  # 2


def mark_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("algo", "worker_count", "env_args"),
    [
        ("a3c", 1, PENALTY),
        ("a3c", 1, SMALL_PENALTY),
        ("a3c", 1, JACKPOT),
        ("async-q", 1, PENALTY),
        mark_slow("a3c", 16, PENALTY),
        mark_slow("a3c", 1, PENALTY | {"is_contextual": True, "episode_length": 5}),
        mark_slow("reinforce", 1, PENALTY),
        mark_slow("q-actor-critic", 1, PENALTY),
        mark_slow("dqn", 1, PENALTY),
    ],
)
def test_policy_maximizes_expected_reward(algo, worker_count, env_args):
    steps = 100_000 if env_args.get("is_contextual") else 50_000  # 2 decisions need twice the data
    assert_optimal_policy(env_args, algo=algo, steps=steps, workers=worker_count)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [100, 107])
def test_policy_keeps_exploring_between_rare_rewards(seed):
    """With these seeds, long gaps between rare rewards come early in the run."""
    env_args = {"reward": -1.0, "rare_reward": 3000.0, "is_contextual": True}
    assert_optimal_policy(env_args, steps=300_000, workers=2, seed=seed)


def assert_optimal_policy(env_args, **settings):
    worker_count = settings["workers"]
    _, *workers = make_workers(worker_count, env=RareRewardEnv, env_args=env_args, **settings)
    with contextlib.suppress(Stop):
        while True:
            for worker in workers:
                worker.step()
    action, _ = workers[0].agent.network.decide([np.float32([[-1], [1]])], None, None, None)
    expected = [RareRewardEnv(**env_args).get_optimal_action(cue) for cue in (-1, 1)]
    assert action.choices[:, 0].tolist() == expected


def test_rllib_settings_follow_the_event_interval():
    rllib_config = SimpleNamespace(train_batch_size_per_learner=1024, minibatch_size=256)
    optimizer = torch.optim.Adam([torch.zeros(1)], betas=(0.9, 0.99))
    learner = SimpleNamespace(config=rllib_config, get_optimizer=lambda: optimizer)
    algorithm = SimpleNamespace(
        config=rllib_config, learner_group=SimpleNamespace(_learner=learner)
    )
    adapter = HeavyTailAdapter(algorithm, Config(env="any", algo="ppo"))
    for event_interval, batch_size, grad_clip in (3000, 6144, 50), (None, 1024, 0.5):
        adapter.set_event_interval(event_interval)
        optimizer.step()
        assert rllib_config._train_batch_size_per_learner == batch_size
        assert rllib_config.grad_clip == grad_clip
        assert (optimizer.param_groups[0]["betas"][1] > 0.99) == bool(event_interval)


def test_correction_has_no_effect_without_a_heavy_tail():
    correction = HeavyTailCorrection(0.5, is_value_based=True)
    assert correction.compute_clip_factor(2, has_rare_reward=False) == pytest.approx(0.25)
    assert [correction.advance_window(64) for _ in range(2)] == [100, 100]
    assert correction.compute_lr_divisor(16) == 4


def test_rare_gradient_gets_the_clip_factor_of_the_others():
    correction = HeavyTailCorrection(0.5, is_value_based=False)
    for _ in range(100):
        correction.compute_clip_factor(1, has_rare_reward=False)
    assert correction.compute_clip_factor(40, has_rare_reward=True) == pytest.approx(0.5, rel=1e-3)
