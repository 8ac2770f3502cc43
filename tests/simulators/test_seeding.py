"""`seed` covers the generators that simulators use, and leaves the script's own unchanged."""

import contextlib
import copy
import random
import sys

import numpy as np
import pytest
import torch

import a3c
from a3c.envs import building, source
from a3c.envs.actions import Action
from a3c.envs.managed_env import InstanceId, ManagedEnv
from tests import simulator_envs as envs
from tests.helpers import newest

STEP_COUNT = 60  # past the calls in which the use of generators is monitored


def collect_targets(generator, seeds):
    """Return [instances, steps]."""
    env_source = source.resolve(envs.GeneratorEnv, {"generator": generator})
    batch = building.build(env_source, a3c.Config(env="any"), range(len(seeds)), training=True)
    with contextlib.closing(batch):
        batch.reset(seeds)
        targets = []
        for _ in range(STEP_COUNT):
            batch.step(Action(np.zeros((len(seeds), 1), int), None))
            targets.append(batch.observation[0][:, :3].argmax(1))
    return np.transpose(targets).tolist()


def draw_script_values():
    return (
        np.random.randn(),
        random.gauss(),
        torch.rand(()).item(),
        envs.MODULE_GENERATOR.random(),
        envs.MatchEnv.action_space.np_random.random(),
    )


def seed_script_generators():
    np.random.seed(3)
    random.seed(3)
    torch.manual_seed(3)
    envs.MODULE_GENERATOR.bit_generator.state = np.random.PCG64(3).state
    envs.MatchEnv.action_space.seed(3)
    draw_script_values()  # leaves a cached Gaussian value in NumPy and in `random`


@pytest.mark.parametrize("generator", envs.GENERATORS)
def test_each_instance_has_its_own_reproducible_stream(generator):
    first, second, third = collect_targets(generator, [1, 2, 3])
    assert first != second != third
    assert collect_targets(generator, [3, 1]) == [third, first]


@pytest.mark.parametrize("generator", ["numpy", "python", "torch", "module", "space"])
def test_training_repeats_and_leaves_the_script_state_unchanged(train, generator):
    seed_script_generators()
    expected_values = [draw_script_values() for _ in range(200)]
    seed_script_generators()
    values = []
    settings = {"env": envs.GeneratorEnv, "env_args": {"generator": generator}, "algo": "a2c"}
    run = train(
        **settings, metrics_seconds=0.01, callback=lambda _: values.append(draw_script_values())
    )
    returns = a3c.evaluate(run, env=envs.GeneratorEnv, sample=True, seed=4).returns
    values.append(draw_script_values())
    assert len(values) > 1 and values == expected_values[: len(values)]
    assert np.array_equal(newest(train(**settings)).snapshot.weights, newest(run).snapshot.weights)
    assert a3c.evaluate(run, env=envs.GeneratorEnv, sample=True, seed=4).returns == returns


def test_unseeded_generators_are_unseeded_again_after_training(train):
    train(env=envs.GeneratorEnv, steps=100)
    values = []
    for _ in range(2):
        random.seed(0)
        values.append(np.random.default_rng().random())
    assert values[0] != values[1]


@pytest.mark.parametrize("generator", ["numpy", "python", "module"])
def test_a_copied_instance_continues_its_stream(generator):
    env = ManagedEnv(source.resolve(envs.GeneratorEnv, {"generator": generator}), InstanceId(0, 1))
    env.reset(seed=1)
    trajectories = []
    for instance in (copy.deepcopy(env), env):
        with contextlib.closing(instance):
            trajectories.append([instance.step(0)[0].tolist() for _ in range(STEP_COUNT)])
    assert trajectories[0] == trajectories[1]


SCRIPT_ON_RAY = """
import random, a3c

state = random.getstate()
settings = {"env": "tests.simulator_envs:GeneratorEnv", "env_args": {"generator": "python"}}
for output_directory in ("first", "second"):
    a3c.train(settings, algo="a2c", steps=2000, workers=2, out=output_directory)
assert random.getstate() == state
"""


@pytest.mark.slow
def test_training_on_ray_repeats_and_leaves_the_script_state_unchanged(command, tmp_path):
    process = command("-c", SCRIPT_ON_RAY, program=[sys.executable])
    assert process.wait() == 0, process.stderr
    first, second = (newest(tmp_path / name).snapshot.weights for name in ("first", "second"))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("create", [np.random.default_rng, np.random.RandomState, random.Random])
def test_explicitly_seeded_generator_is_left_alone(create):
    def create_env():
        env = envs.MatchEnv()
        env.layout_generator = create(7)
        return env

    with contextlib.closing(ManagedEnv(source.resolve(create_env, {}), InstanceId(0, 1))) as env:
        env.reset(seed=1)
        assert env.unwrapped.layout_generator.random() == create(7).random()
