"""The fork server, and the processes of isolated instances."""

import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import a3c
from a3c.envs import building, source
from a3c.envs.actions import Action
from a3c.envs.isolated_env import create_env
from a3c.envs.managed_env import InstanceId
from tests import simulator_envs as envs
from tests.helpers import alive, wait_for

REPORTING_MODULE = """
import atexit, os, random, sys
import numpy as np
from tests.simulator_envs import MatchEnv

DRAWS = iter([np.random.rand(), random.random()])  # an iterator has no fingerprint

class ReportingEnv(MatchEnv):
    def __init__(self):
        super().__init__()
        self.file = sys.modules["os"].unclosed_file = open("unclosed", "w")
        self.file.write("flushed")
        atexit.register(print, "exit handler")

    def render(self):
        return os.getpid(), os.getcwd(), os.environ.get("SIMULATOR_SETTING"), [*DRAWS]
"""


def open_env(env_class, **env_args):
    env = create_env(source.resolve(env_class, env_args), InstanceId(0, 1), isolate=True)
    return contextlib.closing(env)


def test_child_has_the_current_state_of_its_caller_and_exits_cleanly(tmp_path, monkeypatch, capfd):
    with open_env(envs.MatchEnv):  # starts the server
        (tmp_path / "reporting.py").write_text(REPORTING_MODULE)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("SIMULATOR_SETTING", "new")
        draws = set()
        for _ in range(2):
            with open_env("reporting:ReportingEnv") as env:
                pid, directory, setting, child_draws = env.render()
                assert os.getsid(pid) == pid and psutil.Process(pid).ppid() != os.getpid()
            assert (directory, setting) == (os.getcwd(), "new")
            draws.update(child_draws)
    del sys.modules["reporting"]
    assert len(draws) == 4 and Path("unclosed").read_text() == "flushed"
    assert capfd.readouterr().err.count("exit handler") == 2


def test_dead_fork_server_is_replaced_and_no_process_is_left(tmp_path):
    earlier_children = set(psutil.Process().children())
    with open_env(envs.ParentEnv, directory=str(tmp_path)) as first_env:
        first_env.reset(seed=0)
        (server,) = set(psutil.Process().children()) - earlier_children
        for _ in range(5):
            first_env.step(0)
        descendants = server.children(recursive=True)
        server.kill()
        with open_env(envs.MatchEnv) as second_env:
            first_env.step(0)
            (server,) = set(psutil.Process().children()) - earlier_children - {server}
            server.children()[0].send_signal(signal.SIGTERM)
            with pytest.raises(a3c.EnvError, match="killed by signal 15"):
                second_env.reset()
    assert len(descendants) == 4 and set(psutil.Process().children()) <= earlier_children
    wait_for(lambda: not any(map(alive, descendants)), 15)


def test_batches_are_used_from_several_threads():
    env_source = source.resolve(envs.ModuleStateEnv, {})
    config = a3c.Config(env="any", isolate_envs=True)

    def collect_episodes(_):
        batch = building.build(env_source, config, range(1, 3), training=True)
        with contextlib.closing(batch):
            batch.reset([5, 6])
            for _ in range(40):
                batch.step(Action(np.zeros((2, 1), int), None))
        return batch.episodes

    with ThreadPoolExecutor(4) as executor:
        expected, *others = executor.map(collect_episodes, range(6))
    assert len(expected) == 10 and others == [expected] * 5
