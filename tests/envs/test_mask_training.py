"""Training obeys each mask convention, and the stored policy records that it needs a mask."""

from pathlib import Path

import numpy as np
import pytest

import a3c
from tests import mask_envs


@pytest.mark.parametrize(
    ("env", "algorithm"),
    [
        (mask_envs.make_action_masker_env, "a3c"),
        (mask_envs.MultiDiscreteMaskEnv, "a3c"),
        (mask_envs.MultiBinaryMaskEnv, "q-learning"),
        (mask_envs.RllibMaskEnv, "q-learning"),
    ],
)
def test_task_is_learned_without_a_forbidden_action(train, env, algorithm):
    run = train(env=env, algo=algorithm, steps=5000)
    assert a3c.evaluate(run, env=env).return_mean == 10 and a3c.load(run).masked


@pytest.mark.parametrize("algorithm", ["a3c", "dqn", "q-learning"])
def test_mask_that_the_probe_misses_is_recorded_and_survives_a_resume(train, algorithm):
    env = mask_envs.LateMaskEnv
    run = train(env=env, algo=algorithm, steps=2000)
    with pytest.raises(a3c.UsageError, match="action_mask"):
        a3c.load(run).act(0)
    assert a3c.evaluate(run, env=env).lengths == [mask_envs.EPISODE_LENGTH] * 20
    run = a3c.train(env=env, out=run.path, resume=True, steps=run.summary["steps"] + 1)
    assert a3c.load(Path(run.path, run.summary["last_checkpoint"])).masked


def test_table_has_no_states_for_the_mask_in_the_observation(train):
    env = mask_envs.PettingZooMaskEnv
    run = train(env=env, algo="q-learning")
    run = a3c.train(env=env, out=run.path, resume=True, steps=2000)
    policy = a3c.load(run)
    assert policy.model.shape == (2, 4)
    assert [policy.act({"observation": 0, "action_mask": row}) for row in np.eye(2, 4)] == [0, 1]


def test_cloned_policy_requires_the_masks_of_its_demonstrations(train, tmp_path):
    path = tmp_path / "demos.npz"
    np.savez(path, observations=[-1, 1], actions=[0, 1], action_masks=np.eye(2, 4))
    assert a3c.load(train(env=mask_envs.HiddenMaskEnv, algo="bc", demos=path, steps=50)).masked
