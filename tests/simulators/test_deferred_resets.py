"""An isolated instance whose reset is slow has filler steps, and the others keep stepping."""

import contextlib

import numpy as np
import pytest

import a3c
from a3c.agents.replay import Replay
from a3c.envs import building, source
from a3c.envs.actions import Action
from tests.helpers import make_workers
from tests.simulator_envs import GatedResetEnv, MatchEnv


@pytest.fixture(scope="module", autouse=True)
def keep_fork_server():
    config = a3c.Config(env="any", isolate_envs=True)
    with contextlib.closing(building.build(source.resolve(MatchEnv, {}), config)):
        yield


@contextlib.contextmanager
def open_batch(directory, pulse=lambda: None, truncate=False, **settings):
    config = a3c.Config(env="any", isolate_envs=True, **settings)
    env_source = source.resolve(GatedResetEnv, {"directory": str(directory), "truncate": truncate})
    batch = building.build(env_source, config, range(2), pulse, training=True)
    batch.defers_resets = True
    try:
        yield batch
    finally:
        release_resets(directory, 0, 1)
        batch.close()


def release_resets(directory, *env_indices):
    for env_index in env_indices:
        (directory / str(env_index)).touch()


def get_allowed_action(batch):
    return Action(batch.mask.argmax(1)[:, None], None)


@pytest.mark.parametrize("truncate", [False, True])
def test_only_real_steps_reach_scores_payer_and_replay(tmp_path, truncate):
    replay, batch_sizes = Replay(1000, 2, 1), []

    def compute_rewards(moves):
        batch_sizes.append(len(moves[0]))
        return np.full(len(moves[0]), 5.0)

    def step_batch():
        action = get_allowed_action(batch)
        replay.begin_step(batch.observation, batch.mask, action.choices[:, 0])
        replay.end_step(step := batch.step(action))
        filler = [False] * 2 if step.filler is None else step.filler.tolist()
        assert step.reward.tolist() == [0 if each else 5 for each in filler]
        assert not (step.ended & filler).any()
        return filler

    with open_batch(tmp_path, truncate=truncate) as batch:
        batch.payer = compute_rewards
        batch.reset([0, 1])
        assert not batch.wait_until_ready()
        assert [step_batch() for _ in range(5)] == [[False] * 2] * 2 + [[True] * 2] * 3
        for env_index in 1, 1, 0:
            release_resets(tmp_path, env_index)
            batch.wait_until_ready()
            assert [step_batch() for _ in range(2)] == [[env_index == 1, env_index == 0]] * 2
        step_batch()
    assert batch.episodes == [(2, 2, {"true_reward": 2}, 4)] * 5
    assert sum(batch_sizes) == replay.added == 10
    sample = replay.sample(100, 3, np.random.default_rng(0))
    first_counts, last_counts = np.split(sample.observations[0][:, 0], 2)
    assert (sample.steps == 3 - first_counts).all() and (sample.terminated != truncate).all()
    assert not truncate or (last_counts == 3).all()


def test_wait_pulses_and_a_hung_reset_times_out(tmp_path):
    pulses = []
    with open_batch(tmp_path, lambda: pulses.append(None), env_timeout=1) as batch:
        batch.reset([0, 1])
        for _ in range(2):
            batch.step(get_allowed_action(batch))
        pulses.clear()
        with pytest.raises(a3c.EnvError, match="reset did not return within env_timeout=1 "):
            batch.wait_until_ready()
        batch.close()
    assert pulses


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a3c", "model": {"memory": "lstm"}},
        {"algo": "reinforce"},
        {"algo": "async-q"},
        {"algo": "async-sarsa"},
    ],
    ids=lambda settings: settings["algo"],
)
def test_filler_steps_do_not_affect_the_gradient(tmp_path, settings):
    release_resets(tmp_path, 0)  # for the evaluator
    env_settings = {"env": GatedResetEnv, "env_args": {"directory": str(tmp_path)}}
    settings |= env_settings | {
        "isolate_envs": True,
        "envs_per_worker": 1,
        "normalize_rewards": False,
    }
    settings["normalize_observations"] = False
    gradients = []
    for rollout_length in 2, 6:  # an episode has 2 steps
        _, worker = make_workers(**settings, rollout=rollout_length)
        worker.envs.defers_resets = True
        with contextlib.closing(worker):
            for _ in range(2):
                worker.envs.wait_until_ready()
                push = worker.compute(worker.collect())
                release_resets(tmp_path, 1)
                assert push.steps == 2
        release_resets(tmp_path, 0)
        gradients.append(push.gradient.copy())
    assert gradients[0].any()
    np.testing.assert_allclose(*gradients, atol=1e-5)
