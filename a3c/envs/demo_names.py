"""Maps the array names that libraries and people use in demonstrations to canonical ones."""

import difflib
import re
from collections.abc import Collection

from a3c.errors import UsageError

OBSERVATIONS, ACTIONS, MASKS = "observations", "actions", "action_masks"
TERMINATED, TRUNCATED, DONES = "terminated", "truncated", "dones"
EPISODE_STARTS, EPISODE_IDS, EPISODE_RETURNS = "episode_starts", "episode_ids", "episode_returns"
# `imitation`: the first step of each episode but the first, and whether each episode finished.
SPLIT_INDICES, EPISODE_DONES = "indices", "terminal"
OPTIONAL_COLUMNS = EPISODE_IDS, EPISODE_RETURNS  # ignored if they do not fit

# Each string is a group of equal priority. A name may also have a final "s".
_ALIASES = {
    OBSERVATIONS: ("observation", "ob", "state"),
    ACTIONS: ("action", "act ac"),
    MASKS: ("action_mask",),
    TERMINATED: ("terminated", "termination terminal is_terminal"),
    TRUNCATED: ("truncated", "truncation timeout"),
    DONES: ("done",),
    EPISODE_STARTS: ("episode_start", "is_first"),
    EPISODE_IDS: ("episode_id", "episode_index", "episode"),
    EPISODE_RETURNS: ("episode_return",),
}
_INFO_MASK = re.compile(r"infos?[./]action_mask")


def select_columns(names: Collection[str]) -> dict[str, str]:
    """Return the canonical name of each array that is used. `obs/a` becomes `observations/a`."""
    roots = list(dict.fromkeys(map(_get_root, names)))
    canonical_roots = {}
    if SPLIT_INDICES in roots and EPISODE_DONES in roots:
        canonical_roots = {SPLIT_INDICES: SPLIT_INDICES, EPISODE_DONES: EPISODE_DONES}
    for canonical in _ALIASES:
        if root := _find_alias(canonical, [root for root in roots if root not in canonical_roots]):
            canonical_roots[root] = canonical
    selected = {
        name: canonical_roots[root] + name.removeprefix(root)
        for name in names
        if (root := _get_root(name)) in canonical_roots
    }
    found = set(canonical_roots.values())
    if MASKS not in found:
        selected |= {name: MASKS for name in names if _INFO_MASK.fullmatch(name)}
    for required in (OBSERVATIONS, ACTIONS):
        if required not in found:
            raise UsageError(f"It has no '{required}', only {', '.join(list(names)[:20])}.")
    unused = [name for name in names if name not in selected]
    for name in {MASKS, TERMINATED, TRUNCATED} - found:  # a misspelled array must not be dropped
        if close := difflib.get_close_matches(name, unused, 1, 0.8 if name == MASKS else 0.85):
            raise UsageError(f"It has '{close[0]}', which should be named '{name}'.")
    return selected


def _get_root(name: str) -> str:
    return name.replace("/", ".").partition(".")[0]


def _find_alias(canonical: str, roots: list[str]) -> str | None:
    if canonical in roots:
        return canonical
    for group in _ALIASES[canonical]:
        matches = [root for root in roots if root.lower().removesuffix("s") in group.split()]
        if len(matches) > 1 and canonical not in OPTIONAL_COLUMNS:
            raise UsageError(
                f"Both '{matches[0]}' and '{matches[1]}' could be the '{canonical}'. Remove one."
            )
        if matches:
            return matches[0]
    return None
