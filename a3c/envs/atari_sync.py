"""A Python equivalent of ALE's `AtariVectorEnv`, for the options that ALE's does not have."""

from typing import Any

import numpy as np
from ale_py import Action, AtariEnv
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from a3c.envs.atari_options import AtariOptions
from a3c.errors import UsageError


class SyncAtariVectorEnv(VectorEnv[Any, Any, Any]):
    """Steps one emulator after another, and resets a finished one in the same step.

    The keywords after `options` are those of `AtariVectorEnv`.
    """

    def __init__(
        self,
        options: AtariOptions,
        *,
        num_envs: int,
        noop_max: int,
        use_fire_reset: bool,
        stack_num: int,
        img_height: int,
        img_width: int,
        grayscale: bool = True,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs, self._options = num_envs, options
        self._games = [_create_game(options) for _ in range(num_envs)]
        emulator = self._games[0].ale
        has_all_actions = options.full_action_space or options.continuous
        self.action_set = (
            emulator.getLegalActionSet() if has_all_actions else emulator.getMinimalActionSet()
        )
        self._noop_max, self._grayscale = noop_max, grayscale
        self._fire_on_reset = use_fire_reset and Action.FIRE in self.action_set
        screen_height, screen_width = emulator.getScreenDims()
        self._row_weights = _compute_area_weights(screen_height, img_height)
        self._column_weights = _compute_area_weights(screen_width, img_width).T

        shape = (stack_num, img_height, img_width, *(() if grayscale else (3,)))
        self.single_observation_space = Box(0, 255, shape, np.uint8)
        self.single_action_space = self._games[0].action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._stacks = np.zeros((num_envs, *shape), np.uint8)
        self._frame_counts, self._step_counts = np.zeros((2, num_envs), np.int64)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """`seed` has one integer for each environment."""
        for index in range(self.num_envs):
            self._reset_game(index, None if seed is None else int(seed[index]))
        return self._stacks.copy(), self._get_info()

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        rewards = np.array([self._step_game(*pair) for pair in enumerate(actions)])
        terminated = np.array([game.ale.game_over() for game in self._games])
        truncated = ~terminated & (
            (self._frame_counts >= self._options.frame_limit)
            | (self._step_counts >= self._options.step_limit)
        )
        finished_indices = np.flatnonzero(terminated | truncated).tolist()
        info = {"final_obs": self._stacks.copy()} if finished_indices else {}
        for index in finished_indices:
            self._reset_game(index, None)
        return self._stacks.copy(), rewards, terminated, truncated, info | self._get_info()

    def _reset_game(self, index: int, seed: int | None) -> None:
        game = self._games[index]
        game.reset(seed=seed)
        if self._fire_on_reset:
            game.ale.act(Action.FIRE)
        for _ in range(int(game.np_random.integers(max(1, self._noop_max))) - self._fire_on_reset):
            game.ale.act(Action.NOOP)
            if game.ale.game_over():
                game.ale.reset_game()
        self._stacks[index] = self._frame_counts[index] = self._step_counts[index] = 0
        self._push_frame(index, self._read_screen(game))

    def _step_game(self, index: int, action: Any) -> float:
        """Repeat `action`, push the maximum of the last two screens, and return the reward."""
        game, skips = self._games[index], self._options.frame_skip_range
        frame_count = min(
            int(game.np_random.integers(skips.start, skips.stop)),
            self._options.frame_limit - int(self._frame_counts[index]),
        )
        total_reward, screens = 0.0, []
        for frames_left in reversed(range(frame_count)):
            _, reward, terminated, _, _ = game.step(action)
            total_reward += reward
            if frames_left < 2 or terminated:
                screens.append(self._read_screen(game))
            if terminated:
                break
        self._frame_counts[index] += frame_count
        self._step_counts[index] += 1
        self._push_frame(index, np.maximum(screens[0], screens[-1]))
        return total_reward

    def _read_screen(self, game: AtariEnv) -> np.ndarray:
        return game.ale.getScreenGrayscale() if self._grayscale else game.ale.getScreenRGB()

    def _push_frame(self, index: int, screen: np.ndarray) -> None:
        stack = self._stacks[index]
        stack[:-1] = stack[1:]
        channels = np.atleast_3d(screen).transpose(2, 0, 1).astype(np.float32, order="C")
        resized = np.rint(self._row_weights @ channels @ self._column_weights)
        stack[-1] = resized.transpose(1, 2, 0).reshape(stack.shape[1:])

    def _get_info(self) -> dict[str, Any]:
        return {"lives": np.array([game.ale.lives() for game in self._games], np.int32)}


def _create_game(options: AtariOptions) -> AtariEnv:
    try:
        return AtariEnv(
            options.game,
            options.mode,
            options.difficulty,
            obs_type="ram",  # the cheapest, since screens are read separately
            frameskip=1,
            repeat_action_probability=options.repeat_action_probability,
            full_action_space=options.full_action_space,
            continuous=options.continuous,
            continuous_action_threshold=options.continuous_action_threshold,
            render_mode="human" if options.render_mode == "human" else None,
        )
    except RuntimeError:
        _check_variant(options)
        raise


def _check_variant(options: AtariOptions) -> None:
    emulator = AtariEnv(options.game).ale
    for key, value, available in (
        ("mode", options.mode, emulator.getAvailableModes()),
        ("difficulty", options.difficulty, emulator.getAvailableDifficulties()),
    ):
        if value is not None and value not in available:
            raise UsageError(
                f"The Atari game {options.game} has no {key}={value}. Choose from {available}."
            ) from None


def _compute_area_weights(source_size: int, target_size: int) -> np.ndarray:
    """Return [target, source]: the fraction of each target pixel that each source pixel covers."""
    edges = np.linspace(0, source_size, target_size + 1)[:, None]
    pixels = np.arange(source_size)
    overlaps = (np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0)
    weights: np.ndarray = overlaps * target_size / source_size
    return weights.astype(np.float32)
