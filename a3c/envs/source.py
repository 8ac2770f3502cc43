"""Turns what a user gives as `env` into a recipe that any process can build from."""

import contextlib
import dataclasses
import inspect
import sys
import warnings
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from a3c import pickling
from a3c.config.sections import number
from a3c.envs import tasks, user_code  # noqa: F401  (registers the built-in ids)
from a3c.envs.action_masks import add_mask_info, add_vector_mask_info
from a3c.envs.env_config import EnvContext, find_config_parameter, nest_config_args
from a3c.envs.gym_adapter import adapt_env
from a3c.errors import UsageError, suggest

# Stands in the settings for an environment that text cannot describe.
FROM_PYTHON = "<from Python"

BUILTIN_PACKAGES = "gymnasium.envs.", "ale_py.", "a3c.envs."

_index = 0


def env_index() -> int:
    """Return, while an environment is being built, a number that no other live one has."""
    return _index


def python_name(maker: Any) -> str:
    return f"{FROM_PYTHON}: {getattr(maker, '__name__', type(maker).__name__)}>"


def register(registrations: dict[str, bytes]) -> None:
    """Add the ids of another process that this one lacks."""
    for name in registrations.keys() - gym.registry.keys():
        # The module that registered it there may be imported here later.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        with contextlib.suppress(ImportError):  # of an id that may never be used
            gym.registry.setdefault(name, cloudpickle.loads(registrations[name]))


@dataclass(frozen=True)
class EnvSource:
    maker: EnvSpec | Callable[..., Any]
    args: dict[str, Any]
    # Ids registered in the calling process alone; the environment may be built on one of them.
    registrations: dict[str, bytes] = field(default_factory=dict)

    @property
    def atari_args(self) -> dict[str, Any] | None:
        """The game's settings, if this is an Atari game seen on its screen."""
        spec = self.maker
        if isinstance(spec, EnvSpec) and spec.entry_point == "ale_py.env:AtariEnv":
            step_limit = spec.max_episode_steps
            args = (
                ({"max_episode_steps": step_limit} if step_limit else {}) | spec.kwargs | self.args
            )
            if args.get("obs_type") != "ram" and not spec.additional_wrappers:
                return args
        return None

    def has_entry(self, kind: str) -> bool:
        if not isinstance(self.maker, EnvSpec):
            return kind == "entry_point"
        wrapped = kind == "vector_entry_point" and self.maker.additional_wrappers
        return getattr(self.maker, kind) is not None and not wrapped

    @property
    def is_builtin(self) -> bool:
        """Whether it is Gymnasium's, ALE's or ours, and so known to follow the API strictly."""
        spec = self.maker
        if not isinstance(spec, EnvSpec) or spec.additional_wrappers:
            return False
        entry_points = [x for x in (spec.entry_point, spec.vector_entry_point) if x is not None]
        return all(isinstance(x, str) and x.startswith(BUILTIN_PACKAGES) for x in entry_points)

    def import_entry_point(self) -> None:
        if isinstance(self.maker, EnvSpec) and isinstance(self.maker.entry_point, str):
            register(self.registrations)
            load_env_creator(self.maker.entry_point)

    def make(self, index: int) -> gym.Env[Any, Any]:
        if not isinstance(self.maker, EnvSpec):
            return add_mask_info(adapt_env(self.maker(**self._prepare(self.maker, index))))
        args = self._prepare(self.maker.entry_point, index)
        # Our own checks say more than these two wrappers, which cost time at every step.
        spec = dataclasses.replace(self.maker, order_enforce=False, disable_env_checker=True)
        if self.is_builtin:
            return gym.make(spec, **args)
        spec.entry_point = _AdaptingCreator(spec.entry_point)
        return add_mask_info(gym.make(spec, **args))

    def make_vector(self, count: int, index: int) -> gym.vector.VectorEnv[Any, Any, Any]:
        assert isinstance(self.maker, EnvSpec)
        args = self._prepare(self.maker.vector_entry_point, index)
        spec = dataclasses.replace(self.maker, kwargs=dict(self.maker.kwargs))
        # ALE writes its autoreset mode into this class attribute, which subclasses inherit.
        inherited_metadata, gym.vector.VectorEnv.metadata = gym.vector.VectorEnv.metadata, {}
        try:
            env = gym.make_vec(spec, count, "vector_entry_point", **args)
            env.metadata = dict(env.metadata)
        finally:
            gym.vector.VectorEnv.metadata = inherited_metadata
        return add_vector_mask_info(env)

    def rendering(self) -> EnvSource:
        """Return the same environment drawing to arrays, if it has a `render_mode` to set."""
        creator = self.maker
        if isinstance(creator, EnvSpec):
            creator = creator.entry_point or creator.vector_entry_point  # type: ignore[assignment]
        if self.atari_args or not _takes(creator, {"render_mode"}):
            return self
        return dataclasses.replace(self, args=self.args | {"render_mode": "rgb_array"})

    def with_args(self, args: dict[str, Any]) -> EnvSource:
        """Return the same environment with other keywords, refusing any that it lacks."""
        changed = dataclasses.replace(self, args=args)
        if args and not changed.atari_args:
            _check_keywords(self.maker, args)
        return changed

    def vector_takes_args(self) -> bool:
        """Whether the vector entry point knows every keyword; it may know fewer."""
        assert isinstance(self.maker, EnvSpec)
        return _takes(self.maker.vector_entry_point, {*self.maker.kwargs, *self.args})

    def _prepare(self, creator: Any, index: int) -> dict[str, Any]:
        global _index
        _index = index
        register(self.registrations)
        known = _parameters(creator)
        args = {name: _typed(value, known.get(name)) for name, value in self.args.items()}
        registered_args = self.maker.kwargs if isinstance(self.maker, EnvSpec) else None
        args = nest_config_args(known, args, registered_args, index)
        return args | ({"env_index": index} if "env_index" in known else {})


class _AdaptingCreator:
    """An entry point that adapts the API below the wrappers that `gymnasium.make` adds."""

    def __init__(self, entry_point: Any) -> None:
        self._create = (
            load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        )
        if "render_modes" in (metadata := getattr(self._create, "metadata", None) or {}):
            self.metadata = metadata

    def __call__(self, **args: Any) -> Any:
        return adapt_env(self._create(**args))


def resolve(env: Any, args: dict[str, Any], *, allow_import: bool = True) -> EnvSource:
    """Find an environment without building it."""
    if isinstance(env, gym.Env):
        raise UsageError(
            "env must be an id, a class or a function that builds one, not an instance."
        )
    maker = env if callable(env) else _look_up(env, allow_import)
    if isinstance(maker, EnvSpec):
        maker = _portable(maker)
    registrations = {}
    for name, spec in gym.registry.items():
        known = "gymnasium.", "ale_py.", "a3c.", "<function _raise"
        if not str(spec.entry_point).startswith(known):
            with contextlib.suppress(Exception):  # of an id that may never be used
                registrations[name] = pickling.dumps(_name_entry_points(_portable(spec)))
    return EnvSource(maker, {}, registrations).with_args(args)


def _check_keywords(maker: EnvSpec | Callable[..., Any], args: dict[str, Any]) -> None:
    creator, known = maker, set()
    if isinstance(maker, EnvSpec):
        creator, known = maker.entry_point, {"max_episode_steps", "disable_env_checker"}  # type: ignore[assignment]
    try:
        parameters = _parameters(creator)
    except Exception:  # building it will say more
        return
    if find_config_parameter(parameters):
        return
    if parameters and not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in args.keys() - known - parameters.keys():
            hint = suggest(key, parameters) or f" It takes {', '.join(parameters)}."
            raise UsageError(f"The environment has no env_args.{key}.{hint}")


def _look_up(env: str, allow_import: bool) -> EnvSpec | Callable[..., Any]:
    if env.startswith(FROM_PYTHON):
        raise UsageError(
            "This run's environment was given as a Python object. Name it with --env (or env=)."
        )
    module, _, name = env.rpartition(":")
    if module:
        user_code.import_module(module, allow_import=allow_import)
    elif creator := _registered_with_tune(name):
        return creator
    if name in gym.registry:
        return gym.registry[name]
    if module and callable(found := user_code.find(env, allow_import=allow_import)):
        if not allow_import and not (isinstance(found, type) and issubclass(found, gym.Env)):
            raise UsageError(f"The run would call {env}. If you trust it, pass --allow-import.")
        return found
    if spec := _find_gym_spec(name):
        return spec
    import ale_py  # noqa: F401  (registers the Atari ids)

    if name in gym.registry:
        return gym.registry[name]
    if module:
        hint = suggest(name, [*gym.registry, *vars(sys.modules[module])])
        raise UsageError(f"'{module}' neither registers nor defines '{name}'.{hint}")
    atari = f"ALE/{name.partition('-')[0]}-v5"  # the nearest spelling is an old id, not sticky
    meant = atari if atari in gym.registry else name
    hint = suggest(meant, gym.registry) or " If a module registers it, write env=module:id."
    raise UsageError(f"Unknown environment '{name}'.{hint}")


def _portable(spec: EnvSpec) -> EnvSpec:
    """Another process has another `__main__`, so send such a class itself, not its name."""
    changes: dict[str, Any] = {
        kind: load_env_creator(entry)
        for kind in ("entry_point", "vector_entry_point")
        if isinstance(entry := getattr(spec, kind), str) and entry.startswith("__main__:")
    }
    return dataclasses.replace(spec, **changes)


def _name_entry_points(spec: EnvSpec) -> EnvSpec:
    """Replace importable entry points by their names, so that only a used one is imported."""
    names: dict[str, Any] = {}
    for kind in "entry_point", "vector_entry_point":
        creator = getattr(spec, kind)
        module, name = getattr(creator, "__module__", "__main__"), getattr(creator, "__name__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is creator:
            names[kind] = f"{module}:{name}"
    return dataclasses.replace(spec, **names)


def _find_gym_spec(name: str) -> EnvSpec | None:
    """Return the registration of `name` in the `gym` package, if the user has imported that."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    if (spec := getattr(registry, "env_specs", registry).get(name)) is None:
        return None
    kwargs = getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {})
    return EnvSpec(name, spec.entry_point, max_episode_steps=spec.max_episode_steps, kwargs=kwargs)


def _registered_with_tune(name: str) -> Callable[..., Any] | None:
    registry = sys.modules.get("ray.tune.registry")
    if registry is None or not registry._global_registry.contains(registry.ENV_CREATOR, name):
        return None
    creator = registry._global_registry.get(registry.ENV_CREATOR, name)
    return lambda **args: creator(EnvContext(args, env_index()))


def _typed(value: Any, parameter: inspect.Parameter | None) -> Any:
    """`"2"` is a number, and `1e3` a whole one, where the environment says that it wants one."""
    kinds = [type(parameter.default), parameter.annotation] if parameter else []
    if isinstance(value, str) and any(kind in (int, float, "int", "float") for kind in kinds):
        with contextlib.suppress(ValueError):
            return number(value)
    if isinstance(value, float) and value.is_integer() and (int in kinds or "int" in kinds):
        return int(value)
    return value


def _takes(creator: Any, keywords: set[str]) -> bool:
    known = _parameters(creator)
    return any(p.kind is p.VAR_KEYWORD for p in known.values()) or keywords <= known.keys()


def _parameters(creator: Any) -> dict[str, inspect.Parameter]:
    if isinstance(creator, str):
        creator = load_env_creator(creator)
    try:
        return dict(inspect.signature(creator, annotation_format=Format.FORWARDREF).parameters)
    except ValueError:  # a compiled class
        return {}
