import numpy as np
import pytest

import a3c
from a3c.envs import building, source
from a3c.envs.actions import Action

NOTHING = Action(np.zeros((1, 1), np.int64), None)


def build(env, env_args=None, **atari):
    config = a3c.Config(env=env, env_args=env_args or {}, atari=atari)
    envs = building.build(source.resolve(env, config.env_args), config, training=True)
    envs.reset([0])
    return envs


@pytest.mark.parametrize(("env", "sticky"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_a_step_is_four_frames_and_each_id_keeps_its_stickiness(env, sticky):
    envs = build(env)
    frames = [envs._env.step(np.zeros(1, np.int64))[4]["frame_number"][0] for _ in range(2)]
    assert frames[1] - frames[0] == 4
    assert envs.protocol()["sticky_probability"] == sticky


def test_doing_nothing_loses_five_lives_in_one_reported_game():
    envs, cuts = build("BreakoutNoFrameskip-v4"), 0
    for _ in range(2000):
        cuts += envs.step(NOTHING).terminated[0]
        if envs.episodes:
            break
    assert (cuts, len(envs.episodes), envs.protocol()["automatic_fire"]) == (5, 1, True)


def test_scores_are_raw_while_learning_sees_signs():
    envs, rng, signs = build("SpaceInvadersNoFrameskip-v4"), np.random.default_rng(0), []
    while not envs.episodes:
        signs.append(envs.step(Action(rng.integers(6, size=(1, 1)), None)).reward[0])
    assert set(signs) == {0, 1}
    assert envs.episodes[0].score >= 5 * sum(signs)  # the least that an invader is worth


def test_a_game_that_never_starts_ends_at_the_frame_cap():
    envs = build("BreakoutNoFrameskip-v4", {"max_num_frames_per_episode": 400}, fire=False)
    steps = [envs.step(NOTHING) for _ in range(100)]
    (last,) = (step for step in steps if step.ended[0])
    assert not last.terminated[0]
    assert last.final[1].shape == (1, 4, 42, 42)


def test_an_evaluation_says_its_protocol_and_repeats(train):
    settings = {"env_args.max_num_frames_per_episode": 1200, "model.encoder": "nature"}
    run = train(env="ALE/Pong-v5", steps=200, atari={"size": 84}, **settings)
    result = a3c.evaluate(run, episodes=2, sample=True)
    assert result.capped == 2
    assert result.protocol.items() >= {
        ("env", "ALE/Pong-v5"),
        ("sticky_probability", 0.25),
        ("frame_skip", 4),
        ("noop_starts", 30),
        ("frame_cap", 1200),
    }
    assert a3c.evaluate(run, episodes=2, sample=True) == result
    assert a3c.load(run).observation_space.shape == (4, 84, 84)


def test_a_games_first_frame_fills_its_stack_and_then_moves_out_of_it():
    envs = build("BreakoutNoFrameskip-v4", {"max_num_frames_per_episode": 200})
    frames, games = [envs.observation[1][0, -1]] * 4, 0
    for _ in range(120):
        assert envs.observation[1].any((2, 3)).all()
        np.testing.assert_array_equal(envs.observation[1][0], frames[-4:])
        ended = envs.step(Action(np.full((1, 1), 2), None)).ended[0]
        frames += [envs.observation[1][0, -1]] * (4 if ended else 1)
        games += ended
    assert games >= 2
