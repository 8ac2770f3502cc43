"""Keeps an observation's action mask out of the state of a tabular policy."""

from gymnasium import Space, spaces

from a3c.config.settings import ModelConfig
from a3c.envs.mask_keys import find_mask_key
from a3c.envs.observations import ObservationMap, without
from a3c.envs.vector import Envs


def exclude_observation_mask(
    envs: Envs, model: ModelConfig, stored_space: Space[object] | None = None
) -> None:
    """Remove the mask from `envs.observations`: n entries would multiply the states by 2**n.

    It stays if it is the whole observation, or if `stored_space`, a stored policy's, has it.
    """
    space = envs.observations.space
    key = find_mask_key(space, envs.actions)
    if key is None or not isinstance(space, spaces.Dict) or len(space) == 1:
        return
    if not (isinstance(stored_space, spaces.Dict) and key in stored_space.spaces):
        envs.observations = ObservationMap(without(space, [key]), model)
