"""A simulator instance in a process of its own, behind the interface of a plain environment."""

import contextlib
import ctypes
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym

from a3c.envs.child_process import ChildProcess
from a3c.envs.child_task import ChildTask, send_message, serialize_message
from a3c.envs.managed_env import InstanceId, ManagedEnv
from a3c.envs.source import EnvSource
from a3c.errors import EnvError, Error, SignalExit

# After `close` has returned, the time allowed for exit handlers and for flushing output.
EXIT_TIMEOUT_SECONDS = 5.0


class IsolatedEnv(gym.Env[Any, Any]):
    """Call `wait_until_created` first. `send_call` and `receive_result` let instances overlap."""

    def __init__(self, task: ChildTask, instance_id: InstanceId) -> None:
        """`task` is a result of `create_env_task`."""
        instance_id = InstanceId(instance_id.run_seed, instance_id.env_index)  # alone in its batch
        self._child = ChildProcess(task, instance_id)
        self._is_created, self._pending_count = False, 0

    def wait_until_created(self) -> None:
        try:
            description = self._child.receive_start()
        except BaseException:
            self._child.kill()
            raise
        self.observation_space, self.action_space, self.metadata, self.time_limit = description
        self._is_created = True

    def send_call(self, method_name: str, *args: Any, **keywords: Any) -> None:
        self._child.send((method_name, args, keywords))
        self._pending_count += 1

    def fileno(self) -> int:
        """Return the descriptor that becomes readable when a result arrives."""
        return self._child.fileno()

    def poll_result(self, timeout_seconds: float | None) -> bool:
        """Return whether the result of the oldest unanswered call has arrived."""
        return self._is_created and self._child.poll(timeout_seconds)

    def receive_result(self) -> Any:
        """Return the result of the latest call."""
        while self._pending_count > 1:  # left over from a batch in which another instance failed
            self._pending_count -= 1
            with contextlib.suppress(Error):
                self._child.receive()
        self._pending_count = 0
        return self._child.receive()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        return self._call_method("reset", seed=seed)

    def step(self, action: Any) -> Any:
        return self._call_method("step", action)

    def render(self) -> Any:
        return self._call_method("render")

    def seed_generators(self, seed: int) -> None:
        self._call_method("seed_generators", seed)

    def begin_close(self) -> None:
        self._is_created &= not self._child.has_exited  # which has been reported already
        if self._is_created:
            self.send_call("close")

    def finish_close(self) -> None:
        try:
            if self._is_created:
                self.receive_result()
                self._child.poll(EXIT_TIMEOUT_SECONDS)
        finally:
            self.kill_process()

    def kill_process(self) -> None:
        self._is_created = False
        self._child.kill()

    def close(self) -> None:
        self.begin_close()
        self.finish_close()

    def __reduce__(self) -> Any:
        raise TypeError("isolate_envs=true keeps each instance in a process of its own")

    def _call_method(self, method_name: str, *args: Any, **keywords: Any) -> Any:
        self.send_call(method_name, *args, **keywords)
        with kill_on_interrupt([self]):
            return self.receive_result()


@contextlib.contextmanager
def kill_on_interrupt(envs: Sequence[IsolatedEnv]) -> Iterator[None]:
    """After a repeated signal, kill the processes: `close` would wait behind a hung call."""
    try:
        yield
    except KeyboardInterrupt, SignalExit:
        for env in envs:
            env.kill_process()
        raise


def create_env_task(source: EnvSource) -> ChildTask:
    """Pickle `source` once for all the instances of a batch."""
    return ChildTask(partial(_serve_env, source), source)


def create_env(source: EnvSource, instance_id: InstanceId, *, isolate: bool) -> Any:
    """Return a constructed `ManagedEnv` or `IsolatedEnv`."""
    if not isolate:
        return ManagedEnv(source, instance_id)
    env = IsolatedEnv(create_env_task(source), instance_id)
    env.wait_until_created()
    return env


def _serve_env(source: EnvSource, instance_id: InstanceId, connection: Connection) -> None:
    """Run in the child: create the instance, then answer calls until `close`."""
    seed_c_generator = ctypes.CDLL(None).srand  # else every process would have the same stream
    seed_c_generator(instance_id.derive_seed() >> 1)
    env = ManagedEnv(source, instance_id)
    metadata = _remove_keys(env.metadata, _find_unpicklable_keys(env.metadata))
    send_message(connection, (env.observation_space, env.action_space, metadata, env.time_limit))
    method_name = None
    unpicklable_keys: set[str] = set()
    while method_name != "close":
        method_name, args, keywords = connection.recv()
        if keywords.get("seed") is not None:
            seed_c_generator(keywords["seed"])
        try:
            result = getattr(env, method_name)(*args, **keywords)
        except Error as error:
            result = error
        connection.send_bytes(_serialize_result(result, unpicklable_keys))


def _serialize_result(result: Any, unpicklable_keys: set[str]) -> bytes:
    """An `info` may hold handles of the simulator, which training does not read.

    Their keys are added to `unpicklable_keys`, and later results omit them without an attempt.
    """

    def serialize_without_keys() -> bytes:
        if unpicklable_keys and isinstance(result, tuple) and isinstance(result[-1], Mapping):
            return serialize_message((*result[:-1], _remove_keys(result[-1], unpicklable_keys)))
        return serialize_message(result)

    with contextlib.suppress(Exception):
        return serialize_without_keys()
    with contextlib.suppress(Exception):  # the result may have no `info`
        unpicklable_keys |= _find_unpicklable_keys(result[-1])
    try:
        return serialize_without_keys()
    except Exception as error:
        return serialize_message(EnvError(f"The environment's result cannot be pickled: {error}"))


def _find_unpicklable_keys(values: Mapping[str, Any]) -> set[str]:
    keys = set()
    for key, value in values.items():
        try:
            serialize_message(value)
        except Exception:
            keys.add(key)
    return keys


def _remove_keys(values: Mapping[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
