"""Validates the keywords of an Atari id and of `env_args`, so that each is applied or refused."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from a3c.errors import UsageError, suggest

DEFAULT_FRAME_SKIP = 4
DEFAULT_FRAME_LIMIT = 108_000
# In an id, these values leave frame skipping to the preprocessing: `NoFrameskip`, `-v0` and `-v4`.
_DELEGATED_FRAME_SKIPS = 1, (2, 5)
_PIXEL_OBSERVATION_TYPES = "rgb", "grayscale"


@dataclass(frozen=True)
class AtariOptions:
    """The keywords of `gymnasium.make` for `ale_py.AtariEnv`, with that class's defaults."""

    game: str
    mode: int | None = None
    difficulty: int | None = None
    frameskip: int | tuple[int, int] = DEFAULT_FRAME_SKIP
    repeat_action_probability: float = 0.25
    full_action_space: bool = False
    continuous: bool = False
    continuous_action_threshold: float = 0.5
    max_num_frames_per_episode: int = DEFAULT_FRAME_LIMIT
    max_episode_steps: int | None = None
    render_mode: str | None = None

    @property
    def fits_native_vector_env(self) -> bool:
        """Whether ALE's `AtariVectorEnv` can apply every option."""
        default_variant = self.mode is None and self.difficulty is None
        return default_variant and isinstance(self.frameskip, int) and self.render_mode != "human"

    @property
    def frame_skip_range(self) -> range:
        skip = self.frameskip
        return range(skip, skip + 1) if isinstance(skip, int) else range(*skip)

    @property
    def frame_limit(self) -> int:
        """The most frames in an episode, excluding the no-op frames of its reset."""
        if self.max_episode_steps is None:
            return self.max_num_frames_per_episode
        step_frames = self.max_episode_steps * self.frame_skip_range[-1]
        return min(self.max_num_frames_per_episode, step_frames)

    @property
    def step_limit(self) -> int:
        step_count = -(-self.frame_limit // self.frame_skip_range[0])
        return min(step_count, self.max_episode_steps or step_count)


def parse_atari_options(keywords: dict[str, Any], env_args: dict[str, Any]) -> AtariOptions:
    """`keywords` are the id's own, overridden by `env_args`."""
    values = {key: value for key, value in keywords.items() if value is not None}
    if "obs_type" not in env_args and values.get("obs_type") in _PIXEL_OBSERVATION_TYPES:
        del values["obs_type"]  # the preprocessing converts either to greyscale
    if not values.get("sound_obs"):
        values.pop("sound_obs", None)
    if "frameskip" not in env_args and values.get("frameskip") in _DELEGATED_FRAME_SKIPS:
        del values["frameskip"]
    supported = [field.name for field in dataclasses.fields(AtariOptions)]
    for key in sorted(values.keys() - supported):
        name = f"env_args.{key}" if key in env_args else f"the id's keyword {key}"
        hint = suggest(key, supported) or f" It takes {', '.join(supported)}."
        raise UsageError(f"Atari's preprocessing does not support {name}={values[key]!r}.{hint}")
    minimums = {"mode": 0, "difficulty": 0, "max_num_frames_per_episode": 1, "max_episode_steps": 1}
    for key in minimums.keys() & values.keys():
        values[key] = _parse_integer(key, values[key], minimums[key])
    if "frameskip" in values:
        values["frameskip"] = _parse_frame_skip(values["frameskip"])
    return AtariOptions(**values)


def _parse_frame_skip(value: Any) -> int | tuple[int, int]:
    if isinstance(value, list | tuple) and len(value) == 2:
        low = _parse_integer("frameskip[0]", value[0], 1)
        return low, _parse_integer("frameskip[1]", value[1], low + 1)
    return _parse_integer("frameskip", value, 1)


def _parse_integer(key: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "is_integer") or not value.is_integer():
        raise UsageError(f"Atari's {key} must be an integer, not {value!r}.")
    if value < minimum:
        raise UsageError(f"Atari's {key} must be at least {minimum}, not {value!r}.")
    return int(value)
