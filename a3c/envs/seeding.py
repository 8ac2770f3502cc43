"""Seeds the random generators that a simulator may use, separately for each instance."""

import copy
import random
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.envs.entropy import SEEDED_ENTROPY, is_unseeded
from a3c.envs.process_state import (
    ProcessVariable,
    SavedValues,
    acquire_variables,
    create_attribute_variable,
)
from a3c.envs.user_modules import iterate_user_modules

GENERATOR_TYPES = np.random.Generator, np.random.RandomState, random.Random
# For this many calls of a method, every generator is swapped and checked for use.
MONITORED_CALL_COUNT = 16
_BATCH_KEY: Any = "batch"  # in the saved values of an instance that shares a batch with others


class _NumpyGlobalGenerator(ProcessVariable):
    """The generator behind `np.random.rand` and the other module functions.

    Replacing its bit generator takes 0.2 us but drops a cached Gaussian value, and copying the
    whole state takes 60 us. Instances that alternate within a batch therefore drop the value.
    """

    def __init__(self) -> None:
        super().__init__(self._get_state, self._set_state)

    def transfer_ownership(self, owner: SavedValues) -> None:
        if _BATCH_KEY in owner and owner[_BATCH_KEY] == self.owner.get(_BATCH_KEY):
            self.owner[self], self.owner = (np.random.get_bit_generator(), None), owner
            np.random.set_bit_generator(owner.pop(self)[0])
        else:
            super().transfer_ownership(owner)

    def _get_state(self) -> tuple[Any, Any]:
        return np.random.get_bit_generator(), np.random.get_state(legacy=False)

    def _set_state(self, value: tuple[Any, Any]) -> None:
        np.random.set_bit_generator(value[0])
        if value[1] is not None and value[1]["has_gauss"]:
            np.random.set_state(value[1])


_numpy_generator = _NumpyGlobalGenerator()
_python_generator = ProcessVariable(random.getstate, random.setstate)


class InstanceGenerators:
    """One instance's state of the global generators, and the seeding of the instance's own.

    A swap takes 2 to 25 us. The first instance of a batch activates every generator;
    the others activate only those that they were seen to use. An instance that starts to use one
    later draws from another instance's stream, which is still reproducible.
    """

    # The method name of the last monitored call, and the generators' states before it.
    _monitored: tuple[str, dict[ProcessVariable, Any]] | None

    def __init__(self, seed: int, *, is_first: bool, batch_id: int | None) -> None:
        """`batch_id` is None for an instance that is alone in its batch."""
        self._is_first = is_first
        self._values: SavedValues = {
            _numpy_generator: (np.random.MT19937(seed), None),
            **SEEDED_ENTROPY,
        }
        if batch_id is not None:
            self._values[_BATCH_KEY] = batch_id
        self._own_generators: list[Any] = []
        self._set_shared_generators([])
        self.seed_generators(seed)

    def discover_generators(self, env: Any) -> None:
        """Find the generators of a constructed environment, in its attributes and its modules."""
        layers = [*_iterate_layers(env)]
        _copy_spaces(env.unwrapped)
        shared = {id(generator): generator for generator in _find_module_generators(layers)}
        own = [value for layer in layers for value in getattr(layer, "__dict__", {}).values()]
        # An explicit seed may select the task, such as a map, so that generator is left alone.
        self._own_generators = [
            value
            for value in own
            if isinstance(value, gym.Space)
            or (_is_generator(value) and id(value) not in shared and is_unseeded(value))
        ]
        self._set_shared_generators([*shared.values()])

    def load_states(self, method_name: str) -> bool:
        """Load this instance's generator states for a call of `method_name`.

        Return whether later calls of that method need this too.
        """
        if self._is_first:
            acquire_variables(self._all_variables, self._values)
            return True
        call_count = self._call_counts.get(method_name, 0)
        if call_count > MONITORED_CALL_COUNT and self._monitored is None:
            acquire_variables(used := self._used_variables[method_name], self._values)
            return bool(used)
        acquire_variables(self._all_variables, self._values)
        self._record_use()
        self._call_counts[method_name] = call_count + 1
        self._used_variables.setdefault(method_name, [])
        if call_count < MONITORED_CALL_COUNT:
            self._monitored = (
                method_name,
                {x: _serialize_state(x.get_value()) for x in self._seeders},
            )
        return True

    def seed_generators(self, seed: int) -> None:
        acquire_variables(self._all_variables, self._values)
        self._record_use()
        own_seeders = [partial(_reseed_generator, each) for each in self._own_generators]
        for group_index, seeders in enumerate([own_seeders, [*self._seeders.values()]]):
            seeds = np.random.SeedSequence(seed, spawn_key=[group_index]).generate_state(
                len(seeders)
            )
            for seed_generator, generator_seed in zip(seeders, seeds.tolist(), strict=True):
                seed_generator(generator_seed)

    def export_states(self) -> list[Any]:
        """Return the states of the process-wide generators, for `import_states`."""
        acquire_variables(self._all_variables, self._values)
        return [variable.get_value() for variable in self._seeders]

    def import_states(self, states: list[Any]) -> None:
        """Continue the streams of an instance that was pickled in another process."""
        self._values.update(zip(self._seeders, states, strict=False))

    def _set_shared_generators(self, generators: list[Any]) -> None:
        self._seeders: dict[ProcessVariable, Any] = {
            _numpy_generator: np.random.seed,
            _python_generator: random.seed,
        }
        for generator in generators:
            self._seeders[_create_variable(generator)] = partial(_reseed_generator, generator)
        if torch := sys.modules.get("torch"):
            generator = torch.default_generator
            self._seeders[_create_variable(generator)] = generator.manual_seed
        self._all_variables = [*SEEDED_ENTROPY, *self._seeders]
        self._used_variables: dict[str, list[ProcessVariable]] = {}
        self._call_counts: dict[str, int] = {}
        self._monitored = None

    def _record_use(self) -> None:
        """Note which generators the last monitored call advanced."""
        if self._monitored:
            (method_name, states), self._monitored = self._monitored, None
            used = self._used_variables[method_name]
            used += [
                variable
                for variable, state in states.items()
                if variable not in used and _serialize_state(variable.get_value()) != state
            ]


@cache
def _create_variable(generator: Any) -> ProcessVariable:
    """Return the one variable that stands for a module-level or PyTorch generator."""
    if isinstance(generator, np.random.Generator):
        return create_attribute_variable(generator.bit_generator, "state")
    if isinstance(generator, np.random.RandomState):
        return ProcessVariable(partial(generator.get_state, legacy=False), generator.set_state)
    if isinstance(generator, random.Random):
        return ProcessVariable(generator.getstate, generator.setstate)
    return ProcessVariable(generator.get_state, generator.set_state)


def _serialize_state(state: Any) -> Any:
    """Return a generator state in a form that `!=` can compare."""
    if isinstance(state, dict):
        return [_serialize_state(value) for value in state.values()]
    if isinstance(state, tuple) and isinstance(state[0], np.random.BitGenerator):
        return _serialize_state(state[1])
    return np.asarray(state).tobytes() if hasattr(state, "shape") else state


def _reseed_generator(generator: Any, seed: int) -> None:
    """Seed in place, because other objects may hold a reference to `generator`."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)


def _iterate_layers(env: Any) -> Iterator[Any]:
    """Yield `env` and each environment that it wraps."""
    while env is not None:
        yield env
        if env is getattr(env, "unwrapped", env) and not hasattr(env, "wraps_foreign_env"):
            return
        env = getattr(env, "env", None)


def _copy_spaces(env: Any) -> None:
    """Give an instance its own spaces: class-level ones share a generator among instances."""
    if isinstance(env, gym.Env) and type(env).np_random is gym.Env.np_random:
        _ = env.np_random  # created on first use
    for name in ("observation_space", "action_space"):
        is_property = hasattr(getattr(type(env), name, None), "__get__")
        if not is_property and isinstance(space := getattr(env, name, None), gym.Space):
            setattr(env, name, copy.deepcopy(space))


def _find_module_generators(layers: list[Any]) -> Iterator[Any]:
    """Yield the generators of the classes of `layers`, of their modules, and of the user's."""
    namespaces: dict[int, Mapping[str, Any]] = {}
    for env_class in dict.fromkeys(base for layer in layers for base in type(layer).__mro__):
        if env_class.__module__.partition(".")[0] not in ("a3c", "builtins", "gymnasium", "typing"):
            attributes = namespaces[id(env_class)] = vars(env_class)
            # A class that was pickled by value has its globals in its functions, not in a module.
            functions = [each for each in attributes.values() if isinstance(each, FunctionType)]
            namespaces |= {id(each.__globals__): each.__globals__ for each in functions}
    namespaces |= {id(vars(module)): vars(module) for module in iterate_user_modules()}
    for namespace in namespaces.values():
        yield from filter(_is_generator, namespace.values())


def _is_generator(value: Any) -> bool:
    return isinstance(value, GENERATOR_TYPES) and not isinstance(value, random.SystemRandom)
