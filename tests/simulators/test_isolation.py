"""The start-up probe for shared state, and instances in processes of their own."""

import contextlib
import gc
import importlib
import math
import os
import signal
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

import a3c
from a3c.envs import building, source
from a3c.envs.actions import Action
from a3c.envs.env_errors import EnvTimeoutError
from a3c.envs.independence import compute_max_z_score
from a3c.envs.isolated_env import create_env as create_isolated_env
from a3c.envs.isolation_probe import ProbeFailure, decide_isolation
from a3c.envs.managed_env import InstanceId
from a3c.importing import uncollected
from a3c.runtime.inline import InlineTeam
from tests import simulator_envs as envs
from tests import toys


def run_probe(env, **env_args):
    """Only the test for shared state."""
    sources = [source.resolve(env, env_args)]
    return decide_isolation(sources, a3c.Config(env="any"), detects_waiting=False)


@pytest.mark.parametrize(
    ("env", "env_args", "expected_reason"),
    [
        (envs.ModuleStateEnv, {}, "share state"),
        (envs.CLibraryStateEnv, {}, "share state"),
        (envs.NoisySharedStateEnv, {}, "share state"),
        (envs.DelayedSharedStateEnv, {"step_seconds": 0.03}, "share state"),
        (envs.DelayedSharedStateEnv, {"step_seconds": 0.4}, "too slow"),
        (envs.SharedBufferEnv, {}, "observation buffer"),
        (envs.SingleInstanceEnv, {"failure": "raise"}, "second instance"),
        (envs.SingleInstanceEnv, {"failure": "exit"}, "second instance"),
        pytest.param(
            envs.SingleInstanceEnv, {"failure": "hang"}, "second instance", marks=pytest.mark.slow
        ),
    ],
)
def test_probe_detects_shared_state(env, env_args, expected_reason):
    decision = run_probe(env, **env_args)
    assert decision.isolate_envs and expected_reason in decision.reason


@pytest.mark.parametrize(
    ("env", "env_args"),
    [
        (envs.MatchEnv, {}),
        (envs.UnseededEnv, {}),
        (envs.OwnBufferEnv, {}),
        (envs.HistoryEnv, {}),
        (envs.RandomFailureEnv, {}),
        (envs.GeneratorEnv, {"generator": "numpy"}),
        (envs.GeneratorEnv, {"generator": "module"}),
        (envs.GeneratorEnv, {"generator": "space"}),
        (toys.Masked, {}),
        (toys.Spot, {}),
        (toys.Target, {}),
        (toys.Sleepy, {"wait": 0.02}),
    ],
)
def test_probe_keeps_independent_instances_in_one_process(env, env_args):
    assert run_probe(env, **env_args)[:2] == (False, None)


@given(st.integers(0, 2**32), st.integers(2, 50))
def test_z_score_matches_scipy(seed, level_count):
    rng = np.random.default_rng(seed)
    values, labels = rng.integers(level_count, size=60), rng.permutation(60) < 25
    z_score = compute_max_z_score(values[:, None], labels) * np.sqrt(59 / 60)
    expected = mannwhitneyu(values[labels], values[~labels], use_continuity=False).pvalue
    assert math.erfc(z_score / math.sqrt(2)) == pytest.approx(expected)


def collect_transitions(env, isolate_envs):
    config = a3c.Config(env="any", isolate_envs=isolate_envs)
    batch = building.build(source.resolve(env, {}), config, range(1, 4), training=True)
    with contextlib.closing(batch):
        batch.reset([5, 6, 7])
        actions = np.random.default_rng(0).integers(3, size=(30, 3, 1))
        return [
            (batch.step(Action(choices, None)).reward.tolist(), batch.observation[0].tolist())
            for choices in actions
        ], batch.episodes


def test_isolated_instances_give_the_transitions_of_independent_ones():
    expected = collect_transitions(envs.MatchEnv, isolate_envs=False)
    assert collect_transitions(envs.ModuleStateEnv, isolate_envs=True) == expected
    assert collect_transitions(envs.ModuleStateEnv, isolate_envs=False) != expected


def test_isolation_is_logged_once_stored_and_used_in_evaluation(tmp_path, capsys):
    run = a3c.train(
        env=envs.SingleInstanceEnv, workers=0, envs_per_worker=2, steps=2000, out=tmp_path / "r"
    )
    assert capsys.readouterr().err.count("isolate_envs=true") == 1
    assert "isolate_envs: true" in (tmp_path / "r" / "config.yaml").read_text()
    for seed in range(2):
        assert a3c.evaluate(run, env=envs.SingleInstanceEnv, seed=seed).return_mean == 8
    assert "SIMULATOR_LOADED_BY" not in os.environ


def test_tabular_runs_are_isolated(tmp_path):
    run = a3c.train(
        env=envs.TabularModuleStateEnv,
        algo="q-learning",
        runs=3,
        workers=2,
        steps=1500,
        out=tmp_path / "r",
    )
    assert run.config.isolate_envs
    assert (run.summary["length_mean"], run.summary["best"]["return_mean"]) == (8, 8)


def test_environment_that_cannot_be_pickled_is_isolated(tmp_path):
    lock = threading.Lock()

    def create_env():
        with lock:
            return envs.ModuleStateEnv()

    run = a3c.train(env=create_env, workers=0, envs_per_worker=2, steps=2000, out=tmp_path / "r")
    assert run.config.isolate_envs and run.summary["best"]["return_mean"] == 8


def test_fork_does_not_finalize_the_garbage_of_the_script(tmp_path):
    lock = threading.Lock()

    class Garbage:
        def __del__(self):
            (tmp_path / f"finalized-{os.getpid()}").touch()

    def create_env():
        with lock:
            gc.collect()
            return envs.MatchEnv()

    with uncollected():
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        create_isolated_env(source.resolve(create_env, {}), InstanceId(0, 0), isolate=True).close()
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == [f"finalized-{os.getpid()}"]


def test_isolated_instance_may_return_unpicklable_info_and_its_crash_is_reported():
    class HandleEnv(envs.MatchEnv):
        def step(self, action):
            if action == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            return self.get_observation(), 1.0, True, False, {"lock": threading.Lock(), "cost": 3}

    config = a3c.Config(env="any", isolate_envs=True)
    batch = building.build(source.resolve(lambda: HandleEnv(), {}), config, training=True)
    batch.reset([0])
    batch.step(Action(np.array([[0]]), None))
    assert batch.episodes[0].info == {"cost": 3}
    with pytest.raises(a3c.EnvError, match="killed by signal 9"):
        batch.step(Action(np.array([[2]]), None))
    batch.close()


def test_atari_cannot_be_isolated(train):
    with pytest.raises(a3c.UsageError, match="isolate_envs=true needs a plain environment"):
        train(env="ALE/Pong-v5", isolate_envs=True)


def test_isolated_processes_are_limited_by_memory(tmp_path, monkeypatch):
    process_bytes = run_probe(envs.ModuleStateEnv).process_bytes
    monkeypatch.setattr(InlineTeam, "memory", lambda _: 5 * process_bytes)
    settings = {"env": envs.ModuleStateEnv, "workers": 0, "steps": 100}
    assert a3c.train(**settings, out=tmp_path / "automatic").config.envs_per_worker == 2
    with pytest.raises(a3c.UsageError, match="envs_per_worker=8 of them exceed"):
        a3c.train(**settings, envs_per_worker=8, out=tmp_path / "explicit")


def test_one_crash_during_the_probe_does_not_cause_isolation(tmp_path):
    once_path = tmp_path / "crashed"
    assert not run_probe(toys.Faulty, fault="crash", at=2, once=once_path).isolate_envs
    assert once_path.exists()


def create_host_only_factory(method_name):
    def call_in_host(env, *args, host_pid=os.getpid()):  # noqa: B008
        assert os.getpid() == host_pid
        return getattr(envs.MatchEnv, method_name)(env, *args)

    env_class = type("HostEnv", (envs.MatchEnv,), {method_name: call_in_host, "__module__": "x"})
    return lambda: env_class()


@pytest.mark.parametrize("algo", ["a3c", "q-learning", "ppo"])
def test_untestable_environment_is_rejected_if_instances_would_share_the_process(algo, tmp_path):
    settings = {} if algo == "q-learning" else {"workers": 0}
    with pytest.raises(a3c.UsageError, match="each have an instance in this process"):
        a3c.train(env=create_host_only_factory("step"), algo=algo, out=tmp_path, **settings)


@pytest.mark.parametrize("method_name", ["__init__", "step"])
def test_environment_that_works_only_in_its_host_process_gets_one_instance(method_name):
    decision = run_probe(create_host_only_factory(method_name))
    assert not decision.isolate_envs and decision.failure is ProbeFailure.RAISED
    assert decision.apply_to(a3c.Config(env="any")).isolate_envs is None  # probed again on resume
    assert decision.limit_env_count(a3c.Config(env="any", workers=2), 8, 10**9) == 1
    explicit_config = a3c.Config(env="any", workers=2, envs_per_worker=8)
    assert decision.limit_env_count(explicit_config, 8, 10**9) == 8
    with pytest.raises(a3c.UsageError, match="Use workers=1 or more"):
        decision.limit_env_count(a3c.Config(env="any", workers=0), 8, 10**9)


def test_module_of_an_unused_registration_is_not_imported(tmp_path, monkeypatch):
    log_path = tmp_path / "imports.log"
    code = f"open({str(log_path)!r}, 'a').write('x')\nclass Unused: pass"
    (tmp_path / "unused_simulator.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    env_class = importlib.import_module("unused_simulator").Unused
    monkeypatch.setitem(gym.registry, "Unused-v0", EnvSpec("Unused-v0", env_class))
    assert not run_probe(envs.MatchEnv).isolate_envs
    assert log_path.read_text() == "x"


def test_hung_constructor_is_reported_as_a_timeout(monkeypatch):
    monkeypatch.setattr("a3c.envs.isolation_probe.IMPORT_TIMEOUT_SECONDS", 0)
    sources = [source.resolve(envs.SlowLifecycleEnv, {"seconds": 300})]
    with pytest.raises(EnvTimeoutError, match="constructor did not return within env_timeout"):
        decide_isolation(sources, a3c.Config(env="any", env_timeout=0.2))


def test_constructor_argument_in_shared_state_isolates_a_curriculum(train):
    curriculum = {"stages": [{"bonus": 100}], "threshold": 1e9}
    run = train(
        env=envs.GlobalArgumentEnv, curriculum=curriculum, envs_per_worker=1, isolate_envs=None
    )
    assert run.config.isolate_envs


def test_stored_decision_is_not_reused_for_another_environment(tmp_path):
    first = a3c.train(env=f"{envs.__name__}:MatchEnv", workers=0, steps=10, out=tmp_path / "first")
    assert first.config.isolate_envs is False
    settings = {"env": envs.ModuleStateEnv, "envs_per_worker": 1, "out": tmp_path / "second"}
    assert a3c.train(tmp_path / "first" / "config.yaml", **settings).config.isolate_envs


CONFIGURED_MODULE = """
from tests.simulator_envs import ModuleStateEnv

REWARD = 1

class ConfiguredEnv(ModuleStateEnv):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, REWARD, *rest
"""


def test_isolated_instance_sees_module_data_that_the_script_changed(train, tmp_path, monkeypatch):
    (tmp_path / "configured.py").write_text(CONFIGURED_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("configured")
    module.REWARD = -2
    run = train(env=module.ConfiguredEnv, isolate_envs=None, envs_per_worker=1, steps=50)
    assert run.config.isolate_envs and run.summary["return_mean"] == -2 * envs.EPISODE_LENGTH


@pytest.mark.slow
def test_second_interrupt_ends_a_run_whose_isolated_instances_hang(command, tmp_path):
    env_args = "env_args={fault: hang, at: 250}"  # later than the probe steps
    words = "env=tests.toys:Faulty", env_args, "isolate_envs=true", "envs_per_worker=2"
    process = command("train", *words, "workers=0")
    process.until(lambda: "Training" in process.stderr)
    for _ in range(2):
        time.sleep(2.5)
        os.kill(process.pid, signal.SIGINT)
    assert process.wait(20) == 130
    process.leaves_nothing()
