"""What a run on Ray starts, sends to its workers, and refuses."""

import ipaddress
import os
import re
import signal
import sys
import threading
import urllib.error
import urllib.request

import pytest

import a3c
from tests.helpers import QUICK

slow = pytest.mark.slow


def test_a_local_run_is_on_loopback_alone_and_its_dashboard_wants_the_token(command, tmp_path):
    deep = tmp_path / ("t" * 120)
    deep.mkdir()
    out = tmp_path / "run"
    run = command("train", "env=CartPole-v1", "steps=null", "--out", out, env={"TMPDIR": str(deep)})
    url = run.until(lambda: re.search(r"dashboard: (\S+) .*token", run.stderr))[1]
    run.until(lambda: (out / "config.yaml").exists())
    assert urllib.request.urlopen(url).status == 200
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{url}/api/jobs/")
    sockets = [s for process in run.family() for s in process.net_connections()]
    hosts = {ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end}
    assert hosts
    assert all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
    dashboard = [p.environ() for p in run.family() if "dashboard.py" in " ".join(p.cmdline())]
    actors = run.actors("Worker") + run.actors("ParameterServer") + run.actors("Evaluator")
    assert {actor.environ()["OMP_NUM_THREADS"] for actor in actors} == {"1"}
    assert {variables["RAY_USAGE_STATS_ENABLED"] for variables in dashboard} == {"0"}
    for variables in dashboard:
        assert os.path.isfile(variables["HOME"] + "/ray_bootstrap_config.yaml")


@slow
def test_no_room_is_said_with_the_amounts(command):
    run = command("train", "cartpole", "workers=8", "resources.cpus=1000", "dashboard=false")
    assert run.wait(60) == 2
    assert re.search(r"CPU 8000 needed, \d+ available", run.stderr)


def test_what_cannot_be_sent_to_workers_is_refused_before_ray_starts(train):
    lock = threading.Lock()
    with pytest.raises(a3c.UsageError, match=r"cannot be sent.*lock"):
        train(env=lambda: lock, workers=1)


@slow
def test_the_default_number_of_workers_follows_the_cpus_that_ray_is_given(command):
    words = "env=CartPole-v1", "steps=100", *QUICK
    run = command("train", *words, env={"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'})
    assert (run.wait(), "with 1 worker(s)" in run.stderr) == (0, True)


SCRIPT = """
import gymnasium as gym, numpy as np, ray, torch, a3c
from ray import tune

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)
    def __init__(self, pay=1):
        self.pay = pay
    def reset(self, seed=None, options=None):
        return np.zeros(2), {}
    def step(self, action):
        held = ray.get_runtime_context().get_assigned_resources()
        info = {"threads": torch.get_num_threads(), "licence": held.get("licence", 0)}
        return np.zeros(2), self.pay, True, False, info

class Encoder(torch.nn.Linear):
    def __init__(self, space: ForTypeCheckers):
        super().__init__(2, 8)

gym.register("Mine-v0", entry_point="__main__:Mine", kwargs={"pay": 2})
tune.register_env("tuned", lambda config: Mine(config["pay"]))
for env, args, pay in [("Mine-v0", {}, 2), (lambda: gym.make("Mine-v0"), {}, 2),
                       ("tuned", {"pay": 3}, 3)]:
    seen = []
    run = a3c.train(env=env, env_args=args, model={"encoder": Encoder}, steps=500, workers=1,
                    dashboard=False, resources={"licence": 1}, callback=seen.append)
    assert run.summary["return_mean"] == run.summary["best"]["return_mean"] == pay
    assert (seen[-1]["info/threads"], seen[-1]["info/licence"]) == (1, 1)
    assert not ray.is_initialized()
"""


@pytest.mark.slow
def test_what_only_the_calling_script_knows_reaches_the_workers(command, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run = command("script.py", program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert run.stderr.count("Training a3c") == 3


WATCH_VARIABLES = """
import ctypes, os, sys, a3c, ray

def hook(event, arguments):
    if event == "os.putenv" and arguments[0] not in os.environb and begun():
        added.append(arguments[0])

def begun():
    seen.add(ray.is_initialized())
    return True in seen

added, seen, before = [], set(), dict(os.environ)
sys.addaudithook(hook)
a3c.train(env="CartPole-v1", steps=100, workers=1, callback=lambda line: begun() and None)
assert begun() and not added, added
assert not any(name.startswith(("A3C_", "MALLOC_")) for name in os.environ.keys() - before.keys())
ctypes.string_at(0)
"""


@slow
def test_no_variable_is_added_beside_rays_threads_and_a_later_crash_is_reported(command):
    run = command("-c", WATCH_VARIABLES, program=[sys.executable])
    assert run.wait() == -signal.SIGSEGV, run.stderr
    assert "in string_at" in run.stderr
