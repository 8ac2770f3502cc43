"""Wrappers through which every call of a simulator goes.

They activate the instance's generators and the process guard, and convert what the simulator raises
to `EnvError`. An exception from outside them is never attributed to the environment.
"""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from a3c.envs import process_guard
from a3c.envs.env_errors import convert_env_error, wrap_env_errors
from a3c.envs.process_state import restore_script_state
from a3c.envs.seeding import InstanceGenerators
from a3c.envs.source import EnvSource
from a3c.errors import USER_CODE_FAILURES


class InstanceId(NamedTuple):
    """Identifies one simulator instance of a run."""

    run_seed: int
    env_index: int
    batch_index: int = 0
    batch_size: int = 1

    def derive_seed(self) -> int:
        """Return the seed under which the constructor runs."""
        return int(np.random.SeedSequence([self.run_seed, self.env_index]).generate_state(1)[0])


class _CallContext:
    """The process state in which the calls of one user-written simulator run."""

    def __init__(self, instance_id: InstanceId) -> None:
        self._is_first = instance_id.batch_index == 0
        first_index = instance_id.env_index - instance_id.batch_index
        self.generators = InstanceGenerators(
            instance_id.derive_seed(),
            is_first=self._is_first,
            batch_id=first_index if instance_id.batch_size > 1 else None,
        )

    def activate_state(self, method_name: str) -> bool:
        """Return whether later calls of `method_name` need this too."""
        if self._is_first or method_name != "step":  # a batch steps its first instance first
            process_guard.activate_guard()
        return self.generators.load_states(method_name)


class _ManagedCalls:
    """The part that is common to plain and vector environments."""

    env: Any
    _activates_steps = True

    def _create_env(self, create: Callable[[], Any], instance_id: InstanceId, trusted: bool) -> Any:
        """A `trusted` environment uses only `np_random`, and starts no process."""
        self._instance_id, self._has_reset = instance_id, False
        self._context = None if trusted else _CallContext(instance_id)
        try:
            with self._track_child_processes():
                env = self._call_method("create", create)
            if self._context:
                self._context.generators.discover_generators(env)
        except BaseException:
            restore_script_state()
            raise
        return env

    def step(self, action: Any) -> Any:
        if self._activates_steps and self._context:
            self._activates_steps = self._context.activate_state("step")
        try:  # a context manager would cost a tenth of a fast environment's step
            return self.env.step(action)
        except USER_CODE_FAILURES as error:
            raise convert_env_error(error) from None

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        keywords = {} if seed is None else {"seed": seed}
        keywords |= {} if options is None else {"options": options}
        if self._context and seed is not None:
            self._context.generators.seed_generators(seed)
        if self._has_reset:
            return self._call_method("reset", self.env.reset, **keywords)
        self._has_reset = True
        with self._track_child_processes():
            return self._call_method("reset", self.env.reset, **keywords)

    def render(self) -> Any:
        """Return None if the environment does not implement rendering."""

        def render_frame() -> Any:
            with contextlib.suppress(NotImplementedError):
                return self.env.render()

        return self._call_method("render", render_frame)

    def close(self, **_: Any) -> None:
        try:
            self._call_method("close", self.env.close)
        finally:
            restore_script_state()

    def _call_method(self, method_name: str, method: Callable[..., Any], **keywords: Any) -> Any:
        if self._context:
            self._context.activate_state(method_name)
        try:
            return method(**keywords)
        except USER_CODE_FAILURES as error:
            raise convert_env_error(error) from None

    def _track_child_processes(self) -> contextlib.AbstractContextManager[None]:
        return process_guard.track_child_processes() if self._context else contextlib.nullcontext()


class ManagedEnv(_ManagedCalls, gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, source: EnvSource, instance_id: InstanceId) -> None:
        env = self._create_env(
            lambda: source.make(instance_id.env_index), instance_id, source.is_builtin
        )
        super().__init__(env)
        with wrap_env_errors():
            self.observation_space, self.action_space = env.observation_space, env.action_space
        self.time_limit = getattr(env.spec, "max_episode_steps", None)

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def seed_generators(self, seed: int) -> None:
        """Start new random streams without a reset."""
        if self._context:
            self._context.generators.seed_generators(seed)
        else:
            self.env.np_random = np.random.default_rng(seed)

    def __getstate__(self) -> dict[str, Any]:
        states = self._context and self._context.generators.export_states()
        restore_script_state()
        return self.__dict__ | {"_context": states}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if (generator_states := state["_context"]) is not None:
            self._context = _CallContext(self._instance_id)
            self._context.generators.discover_generators(self.env)
            restore_script_state()
            self._context.generators.import_states(generator_states)


class ManagedVectorEnv(_ManagedCalls, gym.vector.VectorWrapper):
    def __init__(self, source: EnvSource, instance_id: InstanceId, env_count: int) -> None:
        env = self._create_env(
            lambda: source.make_vector(env_count, instance_id.env_index),
            instance_id,
            source.is_builtin,
        )
        super().__init__(env)
