import gymnasium as gym
import numpy as np
import pytest
from ale_py import AtariVectorEnv
from gymnasium.envs.registration import EnvSpec

import a3c
from a3c.envs import atari, building, source
from a3c.envs.actions import Action

ENV_ID = "CustomGame-v0"
NOOP = Action(np.zeros((1, 1), np.int64), None)


@pytest.fixture
def register_game(monkeypatch):
    def register(max_episode_steps=None, **keywords):
        spec = EnvSpec(
            ENV_ID, "ale_py.env:AtariEnv", kwargs=keywords, max_episode_steps=max_episode_steps
        )
        monkeypatch.setitem(gym.registry, ENV_ID, spec)
        return ENV_ID

    return register


def build_envs(env, env_args=None, **atari_settings):
    config = a3c.Config(env=env, env_args=env_args or {}, atari=atari_settings)
    envs = building.build(source.resolve(env, config.env_args), config, training=True)
    envs.reset([0])
    return envs


@pytest.mark.parametrize("variant", [{"mode": 8}, {"difficulty": 1}])
@pytest.mark.parametrize("in_env_args", [False, True])
def test_variant_plays_like_gymnasium_make(register_game, variant, in_env_args):
    keywords = {"game": "breakout", "repeat_action_probability": 0.0}
    env_id = register_game(**keywords, **({} if in_env_args else variant))
    envs = build_envs(env_id, variant if in_env_args else {}, noops=0, fire=False)
    expected = gym.make("BreakoutNoFrameskip-v4", frameskip=4, obs_type="ram", **variant)
    expected.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=50):
        envs.step(Action(np.array([[action]]), None))
        expected_memory = expected.step(action)[0]
    np.testing.assert_array_equal(envs._env._games[0].ale.getRAM(), expected_memory)
    assert envs.protocol().items() >= variant.items()


@pytest.mark.parametrize(
    ("game", "size", "step_limit", "minimum_score"),
    [("Breakout", 42, None, 0), ("SpaceInvaders", 84, 150, 5)],
)
def test_default_difficulty_matches_the_native_preprocessing_and_score(
    game, size, step_limit, minimum_score
):
    native, variant = (
        build_envs(
            f"{game}NoFrameskip-v4",
            {"difficulty": difficulty, "max_episode_steps": step_limit},
            noops=0,
            size=size,
        )
        for difficulty in (None, 0)
    )
    assert isinstance(native._env, AtariVectorEnv)
    generator = np.random.default_rng(0)
    while not native.episodes:
        np.testing.assert_allclose(variant.observation[1], native.observation[1], atol=1)
        action = Action(generator.integers(native.actions.space.n, size=(1, 1)), None)
        expected, actual = native.step(action), variant.step(action)
        assert (actual.reward, actual.terminated) == (expected.reward, expected.terminated)
    assert variant.episodes == native.episodes
    assert variant.episodes[0].score >= minimum_score


@pytest.mark.parametrize("keywords", [{}, {"mode": 1}, {"frameskip": (3, 6)}])
def test_max_episode_steps_truncates_every_episode(register_game, keywords):
    envs = build_envs(register_game(max_episode_steps=7, game="pong", **keywords))
    steps = [envs.step(NOOP) for _ in range(14)]
    assert [episode.length for episode in envs.episodes] == [7, 7]
    assert envs.time_limit == 7
    assert not steps[-1].terminated[0]
    assert steps[-1].final[1].shape == (1, 4, 42, 42)


@pytest.mark.parametrize("keywords", [{}, {"difficulty": 1}])
def test_continuous_actions_fire_after_a_lost_life(register_game, keywords):
    envs = build_envs(register_game(1000, game="breakout", continuous=True, **keywords))
    assert envs.actions.space.shape == (3,)
    lost_life_count = 0
    while not envs.episodes:
        lost_life_count += envs.step(Action(None, np.array([[-1.0, 0, -1]]))).terminated[0]
    assert lost_life_count == 5


def test_registered_id_keeps_its_frame_skip_and_default_sticky_actions(register_game):
    envs = build_envs(register_game(game="pong", frameskip=6))
    frames = [envs._env.step(np.zeros(1, np.int64))[4]["frame_number"][0] for _ in range(2)]
    assert frames[1] - frames[0] == 6
    assert envs.protocol()["sticky_probability"] == 0.25
    assert atari.preprocessing(a3c.Config(env=ENV_ID))["frame_skip"] == 6


@pytest.mark.parametrize(
    ("keywords", "env_args", "message"),
    [
        ({"sound_obs": True}, {}, "the id's keyword sound_obs"),
        ({}, {"dificulty": 1}, "env_args.dificulty.*difficulty"),
        ({}, {"mode": 99}, r"no mode=99. Choose from \[0, 1\]"),
        ({"difficulty": 9}, {}, "no difficulty=9"),
        ({}, {"max_episode_steps": 0}, "max_episode_steps must be at least 1"),
        ({}, {"frameskip": "four"}, "frameskip must be an integer"),
    ],
)
def test_unsupported_keyword_is_refused(register_game, keywords, env_args, message):
    with pytest.raises(a3c.UsageError, match=message):
        build_envs(register_game(game="pong", **keywords), env_args)


def test_continuous_variant_trains_evaluates_and_records(register_game, train, tmp_path):
    env_id = register_game(20, game="pong", mode=1, continuous=True)
    run = train(env=env_id, steps=64, envs_per_worker=2, evaluation={"episodes": 1})
    result = a3c.evaluate(run, episodes=1)
    assert (result.length_mean, result.capped, result.protocol["mode"]) == (20, 1, 1)
    a3c.record(run, tmp_path / "game.gif")
    assert (tmp_path / "game.gif").stat().st_size > 1000
