"""Atari, on ALE's native vector environment where possible, with raw scores per whole game."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.atari_options import AtariOptions, parse_atari_options
from a3c.envs.atari_sync import SyncAtariVectorEnv
from a3c.envs.native import Native
from a3c.envs.source import EnvSource
from a3c.envs.vector import Step

# The normalized (radius, angle, fire) of a continuous action that only presses FIRE.
_CONTINUOUS_FIRE = np.array([-1, 0, 1], np.float32)


def preprocessing(config: Config) -> dict[str, Any] | None:
    """Say how a run's observations are made from the screen, or None if it played no Atari."""
    spec = gym.registry.get(config.env.rpartition(":")[2])
    if spec is None or (args := EnvSource(spec, config.env_args).atari_args) is None:
        return None
    return {
        "frame_skip": parse_atari_options(args, config.env_args).frameskip,
        "screen": "the emulator's greyscale; each pixel's maximum over the step's last two frames",
        "resize": "area interpolation",
        "size": [config.atari.size] * 2,
        "stack": Atari.frames,
        "order": "oldest frame first; an episode's first frame fills its stack",
        "values": "uint8, 0 to 255",
        "fire_at_start_and_after_a_lost_life": config.atari.fire,
    }


class _NativeVectorEnv(AtariVectorEnv):
    """ALE's vector environment, with the constructor and `action_set` of `SyncAtariVectorEnv`."""

    def __init__(self, options: AtariOptions, **keywords: Any) -> None:
        self.metadata = {}  # ALE would otherwise write to the dict that all vector envs share
        assert isinstance(options.frameskip, int)
        super().__init__(
            options.game,
            frameskip=options.frameskip,
            repeat_action_probability=options.repeat_action_probability,
            full_action_space=options.full_action_space,
            continuous=options.continuous,
            continuous_action_threshold=options.continuous_action_threshold,
            max_num_frames_per_episode=options.frame_limit,
            autoreset_mode="SameStep",
            reward_clipping=False,
            **keywords,
        )
        self.action_set = list(self.ale.get_action_set())


class Atari(Native):
    """ALE's own clipping hides the score and its life modes break games, so both are done here."""

    frames = 4

    def __init__(self, args: dict[str, Any], count: int, config: Config) -> None:
        self._atari = config.atari
        self._options = options = parse_atari_options(args, config.env_args)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        create_env: Callable[..., _NativeVectorEnv | SyncAtariVectorEnv] = SyncAtariVectorEnv
        if options.fits_native_vector_env:
            create_env = partial(_NativeVectorEnv, num_threads=config.threads)
        self._emulator = partial(
            create_env,
            options,
            num_envs=count,
            noop_max=config.atari.noops,
            use_fire_reset=config.atari.fire,
        )
        size = config.atari.size
        env = self._emulator(stack_num=self.frames, img_height=size, img_width=size)
        self._twin: _NativeVectorEnv | SyncAtariVectorEnv | None = None
        super().__init__(env, config.model)
        self.time_limit = options.step_limit
        actions = env.action_set
        fire = ale_py.Action.FIRE
        self._fire = actions.index(fire) if config.atari.fire and fire in actions else None
        self._lives = np.zeros(count, np.int32)
        self._lost_life = np.zeros(count, bool)
        self._blank: dict[int, int] = {}  # by row, the frames of a new game's stack still to come

    def protocol(self) -> dict[str, Any]:
        options = self._options
        variant = {"mode": options.mode, "difficulty": options.difficulty}
        return {
            "sticky_probability": options.repeat_action_probability,
            "frame_skip": options.frameskip,
            "noop_starts": self._atari.noops,
            "frame_cap": options.frame_limit,
            "automatic_fire": self._fire is not None,
        } | {key: value for key, value in variant.items() if value is not None}

    def film(self) -> float:
        """The emulator gives only what the agent sees, so a twin in colour plays the same game."""
        self._twin = self._emulator(stack_num=1, img_height=210, img_width=160, grayscale=False)
        return 60 / statistics.fmean(self._options.frame_skip_range)

    def picture(self) -> Any:
        return self._screen

    def _reset(self, seeds: Sequence[int]) -> None:
        if self._twin:
            self._screen: Any = self._twin.reset(seed=np.array(seeds))[0][0, 0]
        self._see(*self._env.reset(seed=np.array(seeds)))  # type: ignore[arg-type]
        self._lost_life[:] = False
        self._fill_stacks(range(self.count))

    def _step(self, action: Action) -> Step:
        if self._fire is not None and self._lost_life.any():
            action = self._press_fire(action, self._fire)
        lives = self._lives
        step = super()._step(action)
        if self._twin:
            screens, *_, info = self._twin.step(self.actions.to_batch(action))
            self._screen = (info["final_obs"] if step.ended[0] else screens)[0, 0]
        self._fill_stacks(step.ended.nonzero()[0].tolist())
        self._lost_life = (self._lives < lives) & ~step.ended
        if self._atari.cut_lives:
            step.terminated |= self._lost_life
        if self._atari.clip_rewards:
            step.reward = np.sign(step.reward)
        return step

    def _press_fire(self, action: Action, fire_index: int) -> Action:
        """Replace the action of each environment that lost a life in the previous step."""
        lost_life = self._lost_life[:, None]
        if self._options.continuous:
            assert action.reals is not None
            return Action(action.choices, np.where(lost_life, _CONTINUOUS_FIRE, action.reals))
        assert action.choices is not None
        return Action(np.where(lost_life, fire_index, action.choices), None)

    def _fill_stacks(self, new_games: Iterable[int]) -> None:
        """ALE begins a game with black frames. Once scaled, they drown all else in a gradient."""
        self._blank = {row: blank - 1 for row, blank in self._blank.items() if blank > 1}
        self._blank |= dict.fromkeys(new_games, self.frames - 1)
        for row, blank in self._blank.items():
            stack = self.observation[1][row]
            stack[:blank] = stack[blank]

    def _last_info(self, info: dict[str, Any], row: int) -> dict[str, Any]:
        return {}  # ALE's describes the game that follows

    def _see(self, batch: Any, info: dict[str, Any]) -> None:
        super()._see(batch, info)
        self._lives = info["lives"].copy()
