"""Passes `env_args` to a constructor that takes one configuration dict, as RLlib's do."""

from collections.abc import Mapping
from inspect import Parameter
from typing import Any

CONFIG_PARAMETER_NAMES = "env_config", "config", "env_context", "env_cfg", "cfg", "conf", "ctx", "_"
GYMNASIUM_MAKE_KEYWORDS = {"max_episode_steps", "disable_env_checker"}


class EnvContext(dict[str, Any]):
    """The dict that RLlib passes to a constructor, with the attributes that it has there."""

    vector_index, num_workers, remote, recreated_worker = 0, None, False, False

    def __init__(self, args: Mapping[str, Any] | Any = (), worker_index: int = 0) -> None:
        super().__init__(args)
        self.worker_index = worker_index


def find_config_parameter(parameters: Mapping[str, Parameter]) -> Parameter | None:
    """Return the parameter that takes the configuration dict, if the constructor has one.

    An optional `config` beside other parameters is an ordinary keyword.
    """
    others = parameters.keys() - {"env_index", "render_mode"}
    for name in CONFIG_PARAMETER_NAMES:
        parameter = parameters.get(name)
        if parameter is None or parameter.kind in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL):
            continue
        if name == "env_config" or parameter.default is Parameter.empty or others == {name}:
            return parameter
    return None


def nest_config_args(
    parameters: Mapping[str, Parameter],
    args: dict[str, Any],
    registered_args: Mapping[str, Any] | None,
    env_index: int,
) -> dict[str, Any]:
    """Return `args` with the keys that name no parameter moved into the configuration dict.

    `registered_args` are the keywords of the Gymnasium registration, or None if there is none.
    """
    if (parameter := find_config_parameter(parameters)) is None:
        return args
    keywords = parameters.keys() | (set() if registered_args is None else GYMNASIUM_MAKE_KEYWORDS)
    config_args = {key: value for key, value in args.items() if key not in keywords}
    given_args = {**(registered_args or {}), **args}
    is_required = parameter.default is Parameter.empty
    takes_any_keyword = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    if takes_any_keyword and (parameter.name in given_args or not is_required):
        return args
    is_plain_dict = type(given_args.get(parameter.name)) is dict
    if not (config_args or is_plain_dict) and (parameter.name in given_args or not is_required):
        return args
    base = given_args.get(parameter.name, parameter.default)
    config = EnvContext({**(base if isinstance(base, Mapping) else {}), **config_args}, env_index)
    return {key: value for key, value in args.items() if key in keywords} | {parameter.name: config}
