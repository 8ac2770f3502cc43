"""Environments that each have one trait of real simulators, and a common task.

The task: an episode has 8 steps, and the reward is 1 for the action that the observation indicates.
The optimal return is 8; a random policy's is 8 / 3.
"""

import ctypes
import multiprocessing
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

EPISODE_LENGTH = 8


class MatchEnv(gym.Env):
    observation_space = spaces.Box(0, 1, (4,))
    action_space = spaces.Discrete(3)

    def __init__(self):
        self.state = {}

    def sample_target(self):
        return int(self.np_random.integers(3))

    def get_observation(self):
        progress = self.state["step_count"] / EPISODE_LENGTH
        return np.float32([*np.eye(3)[self.state["target"]], progress])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state.update(step_count=0, target=self.sample_target())
        return self.get_observation(), {}

    def step(self, action):
        reward = float(action == self.state["target"])
        self.state.update(step_count=self.state["step_count"] + 1, target=self.sample_target())
        terminated = self.state["step_count"] >= EPISODE_LENGTH
        return self.get_observation(), reward, terminated, False, {}


# Slow calls


class SlowLifecycleEnv(MatchEnv):
    """The constructor, the first reset and `close` are slow. `close` leaves a file."""

    def __init__(self, env_index, seconds=0.3, close_seconds=0.1, directory=None):
        super().__init__()
        time.sleep(seconds)
        self.reset_seconds, self.close_seconds = seconds, close_seconds
        self.path = directory and Path(directory, f"closed-{env_index}-{os.getpid()}")

    def reset(self, **keywords):
        time.sleep(self.reset_seconds)
        self.reset_seconds = 0
        return super().reset(**keywords)

    def close(self):
        time.sleep(self.close_seconds)
        if self.path:
            self.path.touch()


def compute_for(cpu_seconds):
    end_time = time.thread_time() + cpu_seconds
    while time.thread_time() < end_time:
        pass


class DelayEnv(MatchEnv):
    """Spends its steps, or the resets after the first, in the named way."""

    def __init__(self, delay):
        super().__init__()
        self.delay = delay
        if delay == "computing_server":
            script = (
                "import sys\nfor _ in sys.stdin.buffer: print(sum(range(500_000)) * 0, flush=True)"
            )
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.server = subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes)

    def reset(self, **keywords):
        if self.delay == ("sleeping_reset" if self.state else "sleeping_first_reset"):
            time.sleep(0.2)
        return super().reset(**keywords)

    def step(self, action):
        match self.delay:
            case "sleeping":
                time.sleep(0.01)
            case "computing":
                compute_for(0.005)
            case "computing_server":
                self.server.stdin.write(b"\n")
                self.server.stdout.readline()
            case "computing_command":
                script = "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done"
                subprocess.run(["sh", "-c", script], check=True)
        return super().step(action)


class GatedResetEnv(gym.Env):
    """Counts from 1 to 3. An unseeded reset waits for a file named `env_index`, and deletes
    it. The only allowed action is the parity of the count."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, env_index, directory, truncate=False):
        self.path, self.truncate, self.step_count = Path(directory, str(env_index)), truncate, None

    def reset(self, *, seed=None, options=None):
        if seed is None:
            while not self.path.exists():
                time.sleep(0.002)
            self.path.unlink()
        self.step_count = 1
        return np.float32([1]), {"action_mask": np.int8([0, 1])}

    def step(self, action):
        assert action == self.step_count % 2, "a forbidden action"
        self.step_count += 1
        ended = self.step_count == 3
        info = {"action_mask": np.int8([0, 1] if self.step_count % 2 else [1, 0]), "true_reward": 2}
        flags = ended and not self.truncate, ended and self.truncate
        return np.float32([self.step_count]), 1.0, *flags, info


# Shared state

MODULE_STATE = {}


class ModuleStateEnv(MatchEnv):
    def __init__(self):
        self.state = MODULE_STATE


class CLibraryStateEnv(MatchEnv):
    """Keeps the target in a global variable of the C library, and ignores its seed."""

    def sample_target(self):
        self.get_variable().value = os.urandom(1)[0] % 3
        return self.get_variable().value

    def step(self, action):
        self.state["target"] = self.get_variable().value
        return super().step(action)

    def get_variable(self):
        return ctypes.c_int.in_dll(ctypes.CDLL(None), "optopt")


class NoisySharedStateEnv(MatchEnv):
    """A shared position, seen through unseeded noise. No value repeats exactly."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        MODULE_STATE["position"] = 10 * random.SystemRandom().random()
        return self.step(0)[0], {}

    def step(self, action):
        MODULE_STATE["position"] += random.SystemRandom().gauss(0, 0.1)
        return np.float32([MODULE_STATE["position"]]), 0.0, False, False, {}


class DelayedSharedStateEnv(MatchEnv):
    """Slow, with a shared counter that shows only in an episode's last reward."""

    def __init__(self, step_seconds):
        super().__init__()
        self.step_seconds = step_seconds

    def reset(self, **keywords):
        MODULE_STATE["count"] = 0
        return super().reset(**keywords)

    def step(self, action):
        time.sleep(self.step_seconds)
        observation, _, terminated, *rest = super().step(action)
        MODULE_STATE["count"] += 1
        return observation, MODULE_STATE["count"] * terminated, terminated, *rest


class GlobalArgumentEnv(MatchEnv):
    def __init__(self, bonus=0):
        super().__init__()
        MODULE_STATE["bonus"] = bonus

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + MODULE_STATE["bonus"], *rest


class SharedBufferEnv(MatchEnv):
    buffer = np.zeros(4, np.float32)

    def get_observation(self):
        self.buffer[:] = super().get_observation()
        return self.buffer


class SingleInstanceEnv(MatchEnv):
    """A second instance in a process fails, even after the first is closed."""

    def __init__(self, failure="raise"):
        super().__init__()
        if os.environ.get("SIMULATOR_LOADED_BY") == str(os.getpid()):
            if failure == "raise":
                raise RuntimeError("the solver is already initialized")
            if failure == "exit":
                ctypes.CDLL(None).exit(0)
            threading.Event().wait()
        os.environ["SIMULATOR_LOADED_BY"] = str(os.getpid())


class TabularModuleStateEnv(ModuleStateEnv):
    observation_space = spaces.Discrete(3)

    def get_observation(self):
        return self.state["target"]


# Independent instances

MODULE_GENERATOR = np.random.default_rng()


class GeneratorEnv(MatchEnv):
    """Draws its targets from the named generator, and never passes on the seed."""

    def __init__(self, generator="numpy"):
        super().__init__()
        self.generator_name = generator
        self.own_generator, self.own_python_generator = np.random.default_rng(), random.Random()
        if generator == "torch":
            import torch  # noqa: F401

    def sample_target(self):
        return int(GENERATORS[self.generator_name](self))

    def reset(self, *, seed=None, options=None):
        return super().reset()


GENERATORS = {
    "numpy": lambda env: np.digitize(np.random.randn(), [-0.43, 0.43]),
    "python": lambda env: random.randrange(3),
    "torch": lambda env: sys.modules["torch"].randint(3, ()),
    "space": lambda env: env.action_space.sample(),
    "np_random": lambda env: env.np_random.integers(3),
    "attribute": lambda env: env.own_generator.integers(3),
    "python_attribute": lambda env: env.own_python_generator.randrange(3),
    "module": lambda env: MODULE_GENERATOR.integers(3),
    "python_temporary": lambda env: random.Random().randrange(3),
    "python_reseeded": lambda env: random.seed() or random.randrange(3),
    "temporary": lambda env: np.random.default_rng().integers(3),
}


class UnseededEnv(MatchEnv):
    def sample_target(self):
        return os.urandom(1)[0] % 3


class OwnBufferEnv(MatchEnv):
    """Reuses a buffer of its own, and counts steps in a class attribute that nothing reads."""

    total_step_count = 0

    def get_observation(self):
        OwnBufferEnv.total_step_count += 1
        buffer = self.state.setdefault("buffer", np.zeros(4, np.float32))
        buffer[:] = super().get_observation()
        return buffer


class HistoryEnv(MatchEnv):
    """Replays a recorded sequence, and continues it across resets."""

    def sample_target(self):
        self.state["position"] = self.state.get("position", 0) + 1
        return self.state["position"] ** 2 % 7 % 3


class RandomFailureEnv(MatchEnv):
    def step(self, action):
        if os.urandom(1)[0] < 8:
            raise RuntimeError("the solver diverged")
        return super().step(action)


# Other libraries' conventions


class EnvConfigEnv(MatchEnv):
    def __init__(self, env_config):
        super().__init__()
        self.offset = env_config.get("offset", 1) + 0 * env_config.worker_index

    def step(self, action):
        return super().step((action + self.offset) % 3)


class Gym21Env:
    """Has no base class, a `seed` method, and a time limit that is flagged in `info`."""

    observation_space, action_space = MatchEnv.observation_space, MatchEnv.action_space

    def __init__(self):
        self.task, self.seed_value = MatchEnv(), None

    def seed(self, seed=None):
        self.seed_value = seed

    def reset(self):
        seed, self.seed_value = self.seed_value, None
        return self.task.reset(seed=seed)[0]

    def step(self, action):
        observation, reward, done, _, _ = self.task.step(action)
        return observation, reward, done, {"TimeLimit.truncated": done}

    def render(self, mode="human"):
        return np.zeros((16, 16, 3), np.uint8) if mode == "rgb_array" else None


# Process behavior


class ExitingEnv(MatchEnv):
    """Exits with status 0 at a step that the start-up probe does not reach."""

    def __init__(self, function="sys.exit"):
        super().__init__()
        self.function, self.total_step_count = function, 0

    def step(self, action):
        self.total_step_count += 1
        if self.total_step_count == 600:
            functions = {"sys.exit": sys.exit, "os._exit": os._exit, "c": ctypes.CDLL(None).exit}
            functions[self.function](0)
        return super().step(action)


class ParentEnv(MatchEnv):
    """Starts children in each usual way, never ends them, and writes their ids as file names."""

    def __init__(self, directory="."):
        super().__init__()
        self.directory, self.total_step_count = directory, 0
        self.record_child(subprocess.Popen(["/bin/sleep", "300"], env={}))

    def step(self, action):
        self.total_step_count += 1
        if self.total_step_count == 5:
            self.record_child(subprocess.Popen(["sleep", "300"], start_new_session=True))
            fork = multiprocessing.get_context("fork").Process
            (process := fork(target=time.sleep, args=[300], daemon=True)).start()
            self.record_child(process)
        return super().step(action)

    def record_child(self, process):
        Path(self.directory, f"child-{process.pid}").touch()


class VerboseEnv(MatchEnv):
    def step(self, action):
        print("résidu", "=" * 200)
        return super().step(action)


class UnicodeEnv(MatchEnv):
    observation_space = spaces.Dict({"目標": MatchEnv.observation_space})

    def get_observation(self):
        return {"目標": super().get_observation()}

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"température": 1.0}


gym.register("Données-v0", UnicodeEnv)
