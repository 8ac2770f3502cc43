import numpy as np
import pytest

from tests import toys
from tests.helpers import make_workers


@pytest.mark.parametrize(
    ("env", "length"),
    [("Pendulum-v1", 200), (lambda: toys.Counter(length=200), 200)],
    ids=["time_limit", "measured_length"],
)
def test_episodes_end_at_different_steps_and_only_whole_ones_are_scored(env, length):
    settings = {"envs_per_worker": 8, "rollout": 4 * length, "stagger_episodes": True}
    _, worker = make_workers(env=env, **settings)
    rollout = worker.collect()
    assert {episode.length for episode in worker.envs.episodes} == {length}
    assert rollout.ended.sum() - len(worker.envs.episodes) == 8
    assert rollout.terminated.sum() <= len(worker.envs.episodes)
    end_steps = np.flatnonzero(rollout.ended[-length:].any(1))
    assert len(end_steps) == 8 and np.diff(end_steps).max() < length / 4
    assert worker.envs.stagger is None
