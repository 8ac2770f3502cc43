import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import a3c
from a3c.agents.replay import Replay, bytes_per_transition
from a3c.envs.vector import Step
from tests import toys
from tests.agents.oracles import transitions
from tests.helpers import make_workers


def play(replay, count, frames, length, rng):
    """Feed numbered frames, and return what followed each observation, by its newest frame."""
    numbers, log = iter(range(1, 10**6)), {}

    def arrays(stacks):
        return [np.zeros((len(stacks), 0)), np.float32(stacks)[..., None, None]]

    def masks(stacks):
        return np.array([[stack[-1] % 2, stack[-1] % 3] for stack in stacks], bool)

    stacks = [[next(numbers) for _ in range(frames)] for _ in range(count)]
    for _ in range(length):
        action, reward = rng.integers(9, size=(2, count))
        terminated, ended = rng.random((2, count)) < 0.2  # a lost life terminates but ends nothing
        replay.begin_step(arrays(stacks), masks(stacks), action)
        reached = [[*stack[1:], next(numbers)] for stack in stacks]
        for b, stack in enumerate(stacks):
            log[stack[-1]] = stack, action[b], reward[b], terminated[b], reached[b]
        step = Step(reward, terminated, ended)
        if cut := [reached[b] for b in np.flatnonzero(ended & ~terminated)]:
            step.final, step.final_mask = arrays(cut), masks(cut)
        replay.end_step(step)
        stacks = [
            [next(numbers) for _ in range(frames)] if over else stack
            for over, stack in zip(ended, reached, strict=True)
        ]
    return log


@given(*(st.integers(1, most) for most in (200, 3, 4, 5, 150)))
def test_a_sample_is_a_true_stretch_of_one_episode(size, count, frames, n, length):
    rng, replay = np.random.default_rng(length), Replay(size, count, frames)
    log = play(replay, count, frames, length + 1, rng)
    batch = replay.sample(50, n, rng)
    began, ended = np.split(batch.observations[1].reshape(100, frames), 2)
    newest = sorted(log)[-count:]
    for i in range(50):
        stack, action, *_ = log[began[i, -1]]
        assert began[i].tolist() == stack
        assert batch.action[i] == action
        rewards = []
        for _ in range(batch.steps[i]):
            _, _, reward, terminated, stack = log[stack[-1]]
            rewards.append(reward)
            assert not terminated or len(rewards) == batch.steps[i]
        assert batch.rewards[i].tolist() == rewards + [0] * (n - len(rewards))
        assert batch.terminated[i] == terminated
        if not terminated:
            assert ended[i].tolist() == stack
            assert batch.mask[i].tolist() == [stack[-1] % 2 > 0, stack[-1] % 3 > 0]
            assert len(rewards) == n or stack[-1] not in log or stack[-1] >= newest[0] - 4 * count


def test_every_kept_transition_is_as_likely():
    rng, replay = np.random.default_rng(0), Replay(60, 2, 1)
    play(replay, 2, 1, 100, rng)
    _, counts = np.unique(
        replay.sample(60_000, 1, rng).observations[1][:60_000], return_counts=True
    )
    assert 45 <= len(counts) <= 60
    assert counts.max() < 1.25 * counts.min()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled", None])
def test_the_successor_at_a_time_limit_is_the_last_observation(mode):
    env = toys.register_vector_counter(mode) if mode else toys.Counter
    settings = {"env_args": {"truncate": True}, "rollout": 40, "replay.size": 150}
    _, worker = make_workers(env=env, algo="dqn", **settings)
    worker.collect()
    batch = worker.agent.replay.sample(500, 1, np.random.default_rng(0))
    began, ended = np.split(batch.observations[0][:, 0], 2)
    assert set(began) == {0, 1, 2, 3, 4}
    assert (ended == began + 1).all()
    assert (batch.rewards == 1).all() and not batch.terminated.any()


def test_atari_stacks_come_back_whole_from_frames_stored_once():
    _, worker = make_workers(
        env="BreakoutNoFrameskip-v4",
        env_args={"max_num_frames_per_episode": 300},
        algo="dqn",
        atari={"size": 84},
        envs_per_worker=2,
        rollout=150,
        **{"replay.size": 200},
    )
    rollout = worker.collect()
    assert rollout.cut.any() and (rollout.terminated & ~rollout.ended).any()
    happened = {
        (seen[1].tobytes(), reached[1].tobytes())
        for b in range(2)
        for seen, _, _, _, reached, _ in transitions(rollout, b)
    }
    replay = worker.agent.replay
    batch = replay.sample(1000, 1, np.random.default_rng(0))
    for began, ended in zip(*np.split(batch.observations[1], 2), strict=True):
        assert (began.tobytes(), ended.tobytes()) in happened
    each = bytes_per_transition(worker.envs.observations, worker.envs.actions, worker.envs.frames)
    assert 84 * 84 < replay.bytes / 200 <= each < 7100


def test_a_replay_too_large_for_memory_is_refused_at_the_start(train, tmp_path):
    with pytest.raises(a3c.UsageError, match=r"replay.size=1,000,000,000 needs 1,78\d.\d GB"):
        train(env="PongNoFrameskip-v4", algo="dqn", replay={"size": 1e9}, out=tmp_path / "run")
    assert not (tmp_path / "run/config.yaml").exists()


def test_an_automatic_replay_is_never_too_small_for_a_batch(train, monkeypatch):
    monkeypatch.setattr("a3c.runtime.inline.InlineTeam.memory", lambda _: 1000)
    with pytest.raises(a3c.UsageError, match="have 1,000: too few for a replay"):
        train(env="CartPole-v1", algo="dqn")
