"""Which spaces each method can handle."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from gymnasium import Space, spaces

from a3c.config.fuzzy_words import OPEN, folded
from a3c.config.garic import MOST_INPUTS, GaricConfig
from a3c.config.methods import METHODS
from a3c.config.settings import Config
from a3c.envs import states
from a3c.envs.actions import ActionMap
from a3c.envs.observations import ObservationMap
from a3c.errors import UsageError


def check(algo: str, observations: ObservationMap, actions: ActionMap) -> None:
    if lack := _LACKS[METHODS[algo].spaces](observations, actions):
        refuse(algo, lack, observations, actions)


def refuse(algo: str, lack: str, observations: ObservationMap, actions: ActionMap) -> NoReturn:
    """`lack` ends the sentence "The method needs ..."."""
    able = [
        name
        for name, method in METHODS.items()
        if method.spaces != METHODS[algo].spaces
        and not _LACKS[method.spaces](observations, actions)
    ]
    raise UsageError(f"algo={algo} needs {lack}. These can handle it: {', '.join(able)}.")


def check_images(config: Config, seen: Space[Any]) -> None:
    """Without an image two of these would do nothing, and `natural` would hardly learn."""
    asked = {
        "optimizer=natural": config.optimizer == "natural",
        "model.deep": config.model.deep,
        "model.scale_pixels": config.model.scale_pixels,
    }
    names = [name for name, on in asked.items() if on]
    if names and not ObservationMap(seen, config.model).images:
        raise UsageError(f"The observation has no image, so leave out {', '.join(names)}.")


def misplaced_labels(garic: GaricConfig, seen: Space[Any], action: Space[Any]) -> Iterator[str]:
    """Name the labels that lie outside their Box. Tuning may move one there, so it is no error."""
    labels = {folded(variable): own for variable, own in garic.labels.items()}
    for names, space in ((garic.inputs, seen), (garic.outputs, action)):
        if not isinstance(space, spaces.Box):
            continue
        for variable, low, high in zip(names, space.low.flat, space.high.flat, strict=False):
            for name, (centre, *spreads) in labels.get(folded(variable), {}).items():
                left, right = (math.inf if side == OPEN else float(side) for side in spreads)
                if centre - left >= high or centre + right <= low:
                    yield f"garic.labels.{variable}.{name} is outside {low:g} to {high:g}."


def _one_choice(observations: ObservationMap, actions: ActionMap) -> str | None:
    if len(actions.choice_sizes) != 1 or actions.real_count:
        return f"one Discrete action, and the environment has {actions.space}"
    return None


def _fuzzy(observations: ObservationMap, actions: ActionMap) -> str | None:
    space = observations.space
    if not isinstance(space, spaces.Box) or not 0 < observations.number_count <= MOST_INPUTS:
        found = f"shape {space.shape}" if isinstance(space, spaces.Box) else space
        return f"a Box of at most {MOST_INPUTS} numbers to observe, and the environment has {found}"
    if not isinstance(actions.space, spaces.Box | spaces.Discrete):
        return f"a Box or Discrete action, and the environment has {actions.space}"
    return None


_LACKS: dict[str, Callable[[ObservationMap, ActionMap], str | None]] = {
    "any": lambda observations, actions: None,
    "one choice": _one_choice,
    "fuzzy": _fuzzy,
    "table": states.table_lacks,
    "bandit": states.bandit_lacks,
}
