"""Each trait of real simulators, with a policy-gradient and a value algorithm, on real Ray.

The commands give only `env`, `env_args`, `algo` and `steps`: every other setting is its default.
"""

import json
from typing import NamedTuple

import pytest

import a3c
from tests.helpers import newest, summary


class Trait(NamedTuple):
    env: str  # in the `tests` package
    optimal_return: float = 8
    env_args: dict | None = None
    is_isolated: bool = False
    steps: int = 8000


TRAITS = {
    "slow_lifecycle": Trait("simulator_envs:SlowLifecycleEnv"),
    "module_state": Trait("simulator_envs:ModuleStateEnv", is_isolated=True),
    "c_library_state": Trait("simulator_envs:CLibraryStateEnv", is_isolated=True),
    "shared_buffer": Trait("simulator_envs:SharedBufferEnv", is_isolated=True),
    "single_instance": Trait("simulator_envs:SingleInstanceEnv", is_isolated=True),
    "unseeded": Trait("simulator_envs:UnseededEnv"),
    "global_generator": Trait("simulator_envs:GeneratorEnv"),
    "sb3_mask": Trait("mask_envs:MethodMaskEnv", 10),
    "rllib_mask": Trait("mask_envs:RllibMaskEnv", 10),
    "pettingzoo_mask": Trait("mask_envs:PettingZooMaskEnv", 10),
    "observation_outlier": Trait(
        "numeric_envs:SignEnv", 10, {"outlier_kind": "observation", "outlier_step": 150}
    ),
    "reward_outlier": Trait(
        "numeric_envs:SignEnv", 10, {"outlier_kind": "reward", "outlier_step": 150}, steps=20_000
    ),
    "env_config": Trait("simulator_envs:EnvConfigEnv", env_args={"offset": 2}),
    "gym21": Trait("simulator_envs:Gym21Env"),
    "child_processes": Trait("simulator_envs:ParentEnv"),
    "printing": Trait("simulator_envs:VerboseEnv"),
    "unicode": Trait("simulator_envs:Données-v0"),
}
QUICK_CASES = {("slow_lifecycle", "a3c"), ("module_state", "dqn")}
CASES = [
    pytest.param(name, algo, marks=() if (name, algo) in QUICK_CASES else pytest.mark.slow)
    for name in TRAITS
    for algo in ("a3c", "dqn")
]


@pytest.fixture
def train_on_ray(command, tmp_path):
    def run_command(env, env_args, algo, steps):
        settings = f"env=tests.{env}", f"env_args={json.dumps(env_args or {})}", f"algo={algo}"
        process = command("train", *settings, f"steps={steps}", "--out", "run")
        assert process.wait(300) == 0, process.stderr
        process.leaves_nothing()
        assert summary(tmp_path / "run")["worker_restarts"] == 0, process.stderr
        return tmp_path / "run", process.stderr

    return run_command


@pytest.mark.parametrize(("name", "algo"), CASES)
def test_task_is_learned(train_on_ray, name, algo):
    trait = TRAITS[name]
    run, log = train_on_ray(trait.env, trait.env_args, algo, trait.steps)
    config = newest(run).config
    assert config.workers > 0 and config.isolate_envs == trait.is_isolated
    assert log.count("isolate_envs=true") == trait.is_isolated
    if name.endswith("outlier"):  # the final evaluation would include one of its own
        assert "outlier" in log
        result = a3c.evaluate(run, env_args={"outlier_kind": None}, allow_import=True)
        assert result.return_mean == trait.optimal_return
    else:
        assert summary(run)["best"]["return_mean"] == trait.optimal_return


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_change_of_a_constant_feature_is_not_amplified(train_on_ray, algo):
    run, _ = train_on_ray("numeric_envs:SignEnv", {}, algo, 8000)
    for constant in (0.5, 0.5001, 0.4999):
        result = a3c.evaluate(run, env_args={"constant": constant}, allow_import=True)
        assert result.return_mean == 10


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "dqn"])
def test_rare_penalty_counts_in_full(train_on_ray, algo):
    run, _ = train_on_ray("numeric_envs:RareRewardEnv", {}, algo, 100_000)
    policy = a3c.load(run)
    assert [policy.act([cue]) for cue in (-1, 1)] == [0, 0]
