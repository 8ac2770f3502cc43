"""Turns the columns of a file into `Demos` and back, checking them against the spaces."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from a3c.envs.actions import Action, ActionMap, RealPart
from a3c.envs.demo_axes import get_leading_axes, merge_leading_axes
from a3c.envs.demo_episodes import EpisodeBoundaries, find_episode_boundaries, read_flags
from a3c.envs.demo_file import Columns
from a3c.envs.demo_names import ACTIONS, MASKS, OBSERVATIONS, TRUNCATED
from a3c.envs.demos import Demos
from a3c.envs.mask_keys import MASK_KEY
from a3c.envs.mask_resolver import MaskResolver
from a3c.envs.observations import ObservationMap
from a3c.envs.spaces import Leaf, assemble, categories
from a3c.errors import UsageError

SLACK = 1e-3  # of an action's half range: rounding may put it this far outside
CLIP_TOLERANCE = 0.1  # of an action's half range: this far outside, it is clipped silently
STRAY_SHARE = 0.1  # of the observations that may leave their bounds without remark
MAX_CLIPPED_FRACTION = 0.1  # of the actions, beyond CLIP_TOLERANCE; more suggests other units


def convert_columns(
    columns: Columns,
    observations: ObservationMap,
    actions: ActionMap,
    *,
    episodic: bool,
    uses_termination: bool = False,
    time_limit: int | None = None,
) -> tuple[Demos, list[str]]:
    """Return the demonstrations and any warnings, or raise `UsageError` with the cause.

    `episodic` requires episode boundaries. `uses_termination` is whether the algorithm
    distinguishes termination from truncation.
    """
    warnings: list[str] = []
    axes = get_leading_axes(_find_column(columns, ACTIONS, actions.leaves[0]), actions.leaves[0])
    first_leaf = observations.leaves[0]
    if axes and get_leading_axes(_find_column(columns, OBSERVATIONS, first_leaf), first_leaf):
        columns = merge_leading_axes(columns, axes, episodic=episodic)
    action, step_count = _convert_actions(columns, actions, warnings)
    boundaries = find_episode_boundaries(columns, step_count)
    if episodic and not boundaries.records_ends:
        raise UsageError(
            "It has no 'terminated', 'dones' or 'episode_starts', and this algorithm needs to know "
            "where episodes end. Save terminated and truncated for each step."
        )
    parts = _convert_observations(columns, observations, boundaries, warnings)
    arrays = observations.from_batch(assemble(observations.space, iter(parts)))
    mask = None
    if action.choices is not None:
        mask = _read_masks(columns, actions, boundaries)
        if mask is None:
            mask = MaskResolver(observations.space, actions).extract_batch(parts)
        if mask is not None:
            _check_allowed(actions, action.choices, mask)
    demos = Demos(observations, actions, arrays, action, mask, *boundaries.get_flags(time_limit))
    if uses_termination:
        warnings += _check_terminations(columns, demos, boundaries, time_limit)
    return demos, warnings


def _convert_actions(
    columns: Columns, actions: ActionMap, warnings: list[str]
) -> tuple[Action, int]:
    parts = _parts(columns, ACTIONS, actions.leaves)
    if not (step_count := len(parts[0])):
        raise UsageError("It holds no steps.")
    for index, (leaf, mapping) in enumerate(zip(actions.leaves, actions.parts, strict=True)):
        _check_rows(name := key(ACTIONS, leaf), parts[index], step_count)
        if not isinstance(mapping, RealPart):
            continue
        tolerance = CLIP_TOLERANCE * mapping.half
        fraction = _outside(leaf, parts[index], tolerance).any(1).mean()
        if fraction > MAX_CLIPPED_FRACTION:
            _check_inside(name, leaf, parts[index], tolerance)
        if fraction and not mapping.whole:
            warnings.append(f"{fraction:.1%} of the rows of '{name}' were clipped to {leaf.space}.")
        parts[index] = parts[index].reshape(step_count, -1).clip(mapping.low, mapping.high)
    return action_of(actions, parts), step_count


def _convert_observations(
    columns: Columns,
    observations: ObservationMap,
    boundaries: EpisodeBoundaries,
    warnings: list[str],
) -> list[np.ndarray]:
    """Return a batch of each leaf. Some simulators exceed a Box's bounds, so that only warns."""
    parts = _parts(columns, OBSERVATIONS, observations.leaves, boundaries)
    for index, (leaf, part) in enumerate(zip(observations.leaves, parts, strict=True)):
        _check_rows(name := key(OBSERVATIONS, leaf), part, len(boundaries.done))
        if any(leaf.path == image.path for image in observations.images):
            if part.dtype.kind != np.dtype(leaf.space.dtype).kind:  # such as 0..255 for 0..1
                _check_inside(name, leaf, part)
            parts[index] = part.astype(leaf.space.dtype, copy=False)
        elif not isinstance(leaf.space, spaces.Box):
            _check_inside(name, leaf, part)
        else:
            rounding = 1e-6 * np.abs(part.reshape(len(part), -1))
            if (fraction := _outside(leaf, part, rounding).any(1).mean()) > STRAY_SHARE:
                warnings.append(
                    f"{fraction:.0%} of the rows of '{name}' are not in {leaf.space}. "
                    "Are they in the environment's own order and units?"
                )
    return parts


def _read_masks(
    columns: Columns, actions: ActionMap, boundaries: EpisodeBoundaries
) -> np.ndarray | None:
    """Read the mask column, or the observation's mask even if it is in `model.ignore`."""
    for name in (MASKS, f"{OBSERVATIONS}.{MASK_KEY}", f"{OBSERVATIONS}/{MASK_KEY}"):
        if name in columns:
            array = boundaries.drop_final_rows(name, columns[name])
            shape = len(boundaries.done), actions.logit_count
            return read_flags(name, array if name == MASKS else array != 0, shape)
    return None


def _check_terminations(
    columns: Columns, demos: Demos, boundaries: EpisodeBoundaries, time_limit: int | None
) -> Iterator[str]:
    """Yield a warning if a truncation may have been recorded as a termination."""
    last_steps = np.flatnonzero(demos.ended)
    terminated = demos.terminated[last_steps]
    if not boundaries.records_truncation and time_limit is None and terminated.any():
        yield (
            "It does not distinguish termination from truncation, and the environment declares no "
            f"time limit, so {terminated.sum():,} of {len(last_steps):,} episodes are taken as "
            "terminated. If a time limit ended them, set env_args.max_episode_steps or save "
            "'truncated'."
        )
    truncated = last_steps + 1 - demos.starts == time_limit
    if TRUNCATED in columns:
        truncated |= columns[TRUNCATED].ravel()[last_steps] != 0
    if count := (truncated & terminated).sum():
        yield (
            f"{count:,} of {len(last_steps):,} episodes are marked terminated where a time limit "
            "cuts them too. If it was the limit that ended them, mark them truncated only: else "
            "the learned reward will pay for ending an episode."
        )


def key(root: str, leaf: Leaf, separator: str = ".") -> str:
    return separator.join(map(str, (root, *leaf.path)))


def action_of(actions: ActionMap, parts: list[np.ndarray]) -> Action:
    """Turn a batch of each leaf of the environment's actions into the network's, or refuse it."""
    choices, reals = [], []
    for leaf, mapping, part in zip(actions.leaves, actions.parts, parts, strict=True):
        flat = part.reshape(len(part), -1)
        if isinstance(mapping, RealPart):
            _check_inside(key(ACTIONS, leaf), leaf, part, SLACK * mapping.half)
            reals.append(mapping.reals(flat))
        else:
            _check_inside(key(ACTIONS, leaf), leaf, part)
            choices.append(flat.astype(np.int64) - mapping.first)
    return Action(*(np.concatenate(kind, 1) if kind else None for kind in (choices, reals)))


def action_from_list(actions: ActionMap, taken: Sequence[Any]) -> Action:
    """The inverse of `ActionMap.to_list`."""
    try:
        parts = [np.array([leaf.pick(one) for one in taken]) for leaf in actions.leaves]
    except LookupError, TypeError, ValueError:
        raise UsageError(f"The action does not fit {actions.space}.") from None
    pairs = zip(actions.leaves, parts, strict=True)
    return action_of(actions, [_shaped(key(ACTIONS, leaf), leaf, part) for leaf, part in pairs])


def columns_of(demos: Demos) -> Columns:
    """The inverse of `convert_columns`."""
    observations, count = demos.observations, len(demos)
    flat = {}
    for leaf, (_, span, first) in zip(
        observations.vector_leaves, observations.columns, strict=True
    ):
        values = demos.seen[0][:, span]
        flat[leaf.path] = values if first is None else values.astype(np.int64) + first
    for leaf, image in zip(observations.images, demos.seen[1:], strict=True):
        places = observations.channels_first(np.arange(leaf.size).reshape(1, *leaf.shape))
        flat[leaf.path] = image.reshape(count, -1).take(places.ravel().argsort(), 1)
    columns = {
        name: flat[leaf.path].reshape(count, *leaf.shape).astype(leaf.space.dtype, copy=False)
        for name, leaf in _named(OBSERVATIONS, observations.leaves).items()
    }
    for name, part in zip(_named(ACTIONS, demos.actions.leaves), demos.actions.parts, strict=True):
        columns[name] = part(demos.action)
    columns |= {"terminated": demos.terminated, "truncated": demos.ended & ~demos.terminated}
    return columns | ({} if demos.mask is None else {MASKS: demos.mask})


def _shaped(name: str, leaf: Leaf, array: np.ndarray) -> np.ndarray:
    """Return [steps, *the leaf's shape]."""
    if array.dtype.kind not in "fiub":
        raise UsageError(f"'{name}' holds {array.dtype}, not numbers.")
    if not array.ndim or [n for n in array.shape[1:] if n != 1] != [
        n for n in leaf.shape if n != 1
    ]:
        wanted = ", ".join(map(str, ("steps", *leaf.shape)))
        raise UsageError(f"'{name}' has shape {array.shape}, and {leaf.space} needs ({wanted}).")
    if array.dtype.kind == "f":
        _refuse_rows(name, ~np.isfinite(array), array, "which is not a finite number")
    return array.reshape(len(array), *leaf.shape)


def _named(root: str, leaves: list[Leaf]) -> dict[str, Leaf]:
    named = {key(root, leaf): leaf for leaf in leaves}
    if len(named) < len(leaves):
        raise UsageError(f"Two parts of the {root} would share a name. Rename keys that hold dots.")
    return named


def _find_column(columns: Mapping[str, np.ndarray], root: str, leaf: Leaf) -> np.ndarray | None:
    return columns.get(key(root, leaf), columns.get(key(root, leaf, "/")))


def _parts(
    columns: Mapping[str, np.ndarray],
    root: str,
    leaves: list[Leaf],
    boundaries: EpisodeBoundaries | None = None,
) -> list[np.ndarray]:
    """Return a batch of each leaf. Given `boundaries`, final observations are dropped."""
    parts = []
    for name, leaf in _named(root, leaves).items():
        if (array := _find_column(columns, root, leaf)) is None:
            found = ", ".join(other for other in columns if other.startswith(root))
            raise UsageError(f"It has no '{name}' for the space {leaf.space}, only {found}.")
        if boundaries is not None:
            array = boundaries.drop_final_rows(name, array)
        parts.append(_shaped(name, leaf, array))
    return parts


def _check_rows(name: str, array: np.ndarray, count: int) -> None:
    if len(array) != count:
        raise UsageError(f"'{name}' has {len(array):,} rows, and there are {count:,} actions.")


def _check_inside(name: str, leaf: Leaf, array: np.ndarray, slack: Any = 0) -> None:
    flat = array.reshape(len(array), -1)
    _refuse_rows(name, _outside(leaf, array, slack), flat, f"which is not in {leaf.space}")


def _outside(leaf: Leaf, array: np.ndarray, slack: Any) -> np.ndarray:
    flat = array.reshape(len(array), -1)
    if isinstance(leaf.space, spaces.Box):
        low, high = leaf.space.low.ravel(), leaf.space.high.ravel()
    else:
        low, sizes = categories(leaf.space)
        high = low + sizes - 1
    outside: np.ndarray = (flat < low - slack) | (flat > high + slack)
    if flat.dtype.kind == "f" and np.dtype(leaf.space.dtype).kind != "f":
        outside |= flat != np.rint(flat)
    return outside


def _check_allowed(actions: ActionMap, choices: np.ndarray, mask: np.ndarray) -> None:
    """A mask that forbids every option of a choice forbids none."""
    sizes = np.array(actions.choice_sizes)
    offsets = sizes.cumsum() - sizes
    allowed = np.take_along_axis(mask, choices + offsets, 1)
    forbidden = ~allowed & np.logical_or.reduceat(mask, offsets, 1)
    if forbidden.any():
        raise UsageError(
            f"The action mask forbids the action of row {forbidden.any(1).argmax():,}."
        )


def _refuse_rows(name: str, wrong: np.ndarray, array: np.ndarray, why: str) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise UsageError(f"Row {place[0]:,} of '{name}' has {array[place]}, {why}.")
