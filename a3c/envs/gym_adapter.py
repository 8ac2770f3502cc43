"""Presents a user's environment with Gymnasium's API, whichever version of Gym it follows."""

import inspect
from annotationlib import Format
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from a3c.errors import EnvError, UsageError


def adapt_env(env: Any) -> gym.Env[Any, Any]:
    if isinstance(env, gym.vector.VectorEnv) or not hasattr(env, "observation_space"):
        raise UsageError(f"env must build one gymnasium.Env, not a {type(env).__name__}.")
    return ApiAdapter(env if isinstance(env, gym.Env) else ForeignEnv(env), env)


class ForeignEnv(gym.Env[Any, Any]):
    """Holds an environment that is no `gymnasium.Env`: one of the `gym` package, or any object."""

    wraps_foreign_env = True

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space = convert_space(env.observation_space)
        self.action_space = convert_space(env.action_space)
        self.metadata = {"render_modes": [], **getattr(env, "metadata", {})}
        self.render_mode = getattr(env, "render_mode", None)

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)


class ApiAdapter(gym.Wrapper[Any, Any, Any, Any]):
    """Converts the calls and results of Gym 0.21 to 0.25, and validates the form of results.

    The version is recognized from each result, because signatures such as `reset(**kwargs)` do not
    show it.
    """

    def __init__(self, env: gym.Env[Any, Any], simulator: Any) -> None:
        super().__init__(env)
        self._simulator = simulator
        # A Gym 0.21 wrapper takes any keyword, and passes it to a `reset` that takes none.
        layers = simulator, getattr(simulator, "unwrapped", simulator)
        self._reset_takes_seed = _has_parameter(simulator.reset, "seed") or all(
            _has_parameter(layer.reset, "seed", allow_variadic=True) for layer in layers
        )

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None and self._reset_takes_seed:
            result = self._simulator.reset(seed=seed)
        else:
            if seed is not None and callable(set_seed := getattr(self._simulator, "seed", None)):
                set_seed(seed)
            result = self._simulator.reset()
        if not self._has_info(result):
            return result, {}
        if not hasattr(result[1], "get"):
            raise EnvError(
                "The environment's reset() must return (observation, info), info being a dict."
            )
        return result

    def step(self, action: Any) -> Any:
        result = self._simulator.step(action)
        if type(result) is tuple and len(result) == 5 and type(result[4]) is dict:  # the fast path
            return result
        length = len(result) if isinstance(result, tuple | list) else 0
        if length not in (4, 5) or not hasattr(result[-1], "get"):
            raise EnvError(
                "The environment's step() must return (observation, reward, terminated, "
                "truncated, info) or (observation, reward, done, info), info being a dict."
            )
        if length == 5:
            return result
        observation, reward, done, info = result
        truncated = bool(done) and bool(info.get("TimeLimit.truncated"))
        return observation, reward, bool(done) and not truncated, truncated, info

    def render(self) -> Any:
        render: Any = getattr(self._simulator, "render", lambda: None)
        return render(mode="rgb_array") if _has_parameter(render, "mode") else render()

    def close(self) -> None:
        if close := getattr(self._simulator, "close", None):
            close()

    def _has_info(self, result: Any) -> bool:
        """Return whether the result of `reset` is a pair, and not an observation alone."""
        if not (isinstance(result, tuple | list) and len(result) == 2):
            return False
        space, last = self.observation_space, result[1]
        if type(space) is spaces.Tuple and len(space) == 2 and isinstance(last, Mapping):
            return not (isinstance(space[1], spaces.Dict) and last.keys() == space[1].keys())
        return last is None or hasattr(last, "get")


def convert_space(space: Any) -> Any:
    """Return the Gymnasium equivalent of a space of the `gym` package. Others pass unchanged."""
    gym_classes = [x.__name__ for x in type(space).__mro__ if x.__module__.startswith("gym.spaces")]
    match gym_classes[:1]:
        case ["Box"]:
            return spaces.Box(space.low, space.high, space.shape, space.dtype.type)
        case ["Discrete"]:
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case ["MultiDiscrete"]:
            return spaces.MultiDiscrete(space.nvec)
        case ["MultiBinary"]:
            return spaces.MultiBinary(space.n)
        case ["Tuple"]:
            return spaces.Tuple([convert_space(part) for part in space.spaces])
        case ["Dict"]:
            return spaces.Dict([(key, convert_space(part)) for key, part in space.spaces.items()])
    return space


def _has_parameter(function: Any, name: str, *, allow_variadic: bool = False) -> bool:
    try:
        parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    except ValueError:  # a compiled function
        return allow_variadic
    is_variadic = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return name in parameters or (allow_variadic and is_variadic)
