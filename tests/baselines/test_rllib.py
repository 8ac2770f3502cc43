import contextlib
import os
import signal

import cloudpickle
import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces
from ray.rllib.env.env_context import EnvContext

import a3c
from a3c.baselines import rllib_settings
from a3c.baselines.rllib_env import Codec, RunnerEnv
from a3c.baselines.rllib_module import Encoder
from a3c.config.defaults import Measured
from a3c.config.settings import ModelConfig
from a3c.envs import building
from a3c.envs.actions import ActionMap
from a3c.envs.observations import ObservationMap
from a3c.models.encoders import BuiltIn
from a3c.runtime import local_ray, planning
from a3c.runtime.messages import Job
from tests import toys
from tests.helpers import contents, lines, summary

slow = pytest.mark.slow
METHODS = "ppo", "appo", "impala"
SMALL = {"envs_per_worker": 2, "rollout": 16, "steps": 200, "evaluation": {"episodes": 2}}
PICTURE = spaces.Box(0, 255, (20, 24, 3), np.uint8)
MIXED = spaces.Dict(picture=PICTURE, gear=spaces.Discrete(3, start=1), heat=spaces.Box(0, 9, (2,)))


@pytest.fixture(scope="module")
def _ray():
    with local_ray.started(1, num_cpus=2):
        yield


def runner_env(worker=1, **settings):
    job = planning.plan({"envs_per_worker": 1, "gamma": 0.9} | settings, None, allow_import=True)
    with contextlib.closing(building.build(job.source, job.config)) as envs:
        parcel = Job(job.config, job.source), Codec(envs.observations, envs.actions)
    given = {"parcel": cloudpickle.dumps(parcel), "import_path": []}
    return RunnerEnv(EnvContext(given, worker_index=worker))


@pytest.mark.parametrize("truncate", [False, True])
def test_an_ending_is_passed_on_as_it_is_and_scores_stay_raw(truncate):
    env = runner_env(env=toys.Counter, env_args={"truncate": truncate}, normalize_rewards=True)
    env.reset()
    *_, (last, reward, terminated, truncated, _) = (env.step(0) for _ in range(5))
    assert (reward, terminated, truncated) == (1, not truncate, truncate)
    assert last[0] == 5 or not truncate
    env.shared.use(env.shared.drain().statistics)
    assert env.reset()[0][0] == pytest.approx(-(2**0.5))  # 0, among 0 to 4
    assert sum(env.step(0)[1] for _ in range(5)) != 5
    assert env.shared.drain().episodes[0][:2] == (5, 5)


def test_runners_have_different_seeds():
    first, second = (runner_env(worker, env="CartPole-v1").reset()[0] for worker in (1, 2))
    assert (first != second).any()


def test_a_lost_life_ends_rllibs_episode_but_not_the_game():
    env, endings = runner_env(env="BreakoutNoFrameskip-v4"), 0
    env.reset()
    while not env.shared.tally.episodes:
        if env.step(0)[2]:
            endings += 1
            env.reset()
    assert endings == 5


@pytest.mark.parametrize("encoder", ["auto", "mlp"])
@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (3,)), PICTURE, MIXED])
def test_the_network_computes_what_a3cs_does(space, encoder):
    model = ModelConfig(encoder=encoder)
    codec = Codec(ObservationMap(space, model), ActionMap(spaces.Discrete(2)))
    space.seed(0)
    arrays = codec.observations.from_list([space.sample()])
    torch.manual_seed(0)
    expected = BuiltIn(codec.observations, model).forward(codec.inputs(arrays))
    torch.manual_seed(0)
    found = Encoder(codec, model)(torch.from_numpy(codec.encode(arrays, None))[None])
    assert found.detach().numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rllib": {"num_epoch": 3}}, "Did you mean 'num_epochs'"),
        ({"rllib": {"num_epochs": "many"}}, "should be a number"),
        ({"rllib": {"num_epochs": 0}}, "whole number above 0"),
        ({"rllib": {"sgd_minibatch_size": 32}}, "Did you mean 'minibatch_size'"),
        ({"rllib": {"observation_filter": "MeanStdFilter"}}, "Set normalize_observations"),
        ({"rllib": {"lr": 0.1}}, "Set lr instead"),
        ({"rllib": {"minibatch_size": 10**6}}, "RLlib refuses"),
        ({"optimizer": "soap"}, "cannot do optimizer=soap"),
        ({"model": {"encoder": "nature"}}, "needs images"),
        ({"workers": 3, "wait_seconds": 0}, "CPU 3 needed"),
    ],
)
@pytest.mark.usefixtures("_ray")
def test_a_mistake_is_refused_before_anything_is_written(train, tmp_path, settings, message):
    with pytest.raises(a3c.UsageError, match=message):
        train(env=toys.Counter, algo="ppo", **settings)
    assert not list(tmp_path.iterdir())


def test_a_setting_takes_effect_or_is_said_to_have_none(caplog):
    def translated(**settings):
        measured, config = Measured("discrete", 0, 0), a3c.Config(env="", workers=0, **settings)
        filled = rllib_settings.with_rllib_defaults(config, measured)
        return rllib_settings.translated(filled, measured)

    assert translated(algo="ppo", rllib={"kl_coeff": 0.5}).use_kl_loss
    assert not translated(algo="appo").use_kl_loss and "gae_lambda" not in caplog.text
    translated(algo="appo", gae_lambda=0.5)
    assert "gae_lambda has no effect" in caplog.text


@pytest.mark.usefixtures("_ray")
@pytest.mark.parametrize("algo", ["ppo", *(pytest.param(x, marks=slow) for x in METHODS[1:])])
def test_each_learns_within_a_mask_and_its_run_is_only_for_comparing(train, algo):
    settings = SMALL | {"steps": 50_000, "stop_return": 11, "evaluation": {"episodes": 50}}
    run = train(env=toys.Masked, algo=algo, lr=3e-3, metrics_seconds=0.01, **settings)
    assert run.summary["status"] == "solved" and run.summary["steps"] < 50_000  # at random: 8
    last = lines(run)[-1]
    assert last["steps"] == run.summary["steps"] and last["length_mean"] == 4
    assert {"policy_loss", "value_loss", "entropy", "lr"} <= last.keys() and last["updates"]

    before = contents(run)
    for call in (
        lambda: a3c.load(run),
        lambda: a3c.evaluate(run),
        lambda: a3c.train(out=run, resume=True),
        lambda: train(env=toys.Counter, out=run),
    ):
        with pytest.raises(a3c.UsageError, match=f"RLlib's {algo}.*no weights"):
            call()
    assert contents(run) == before


@pytest.mark.usefixtures("_ray")
@pytest.mark.parametrize("algo", ["ppo", *(pytest.param(x, marks=slow) for x in METHODS[1:])])
def test_nested_spaces_train(train, algo):
    actions = spaces.Dict(a=spaces.MultiDiscrete([2, 3], start=[5, -1]), b=spaces.Box(10, 20, (2,)))
    rllib = {} if algo == "impala" else {"kl_coeff": 0.5}
    run = train(env=lambda: toys.AnySpaces(MIXED, actions), algo=algo, rllib=rllib, **SMALL)
    assert run.summary["reason"] == "steps" and run.summary["updates"]


@slow
@pytest.mark.usefixtures("_ray")
def test_ppo_is_repeatable_and_obeys_the_other_stop_rules(train):
    def ppo(**settings):
        return train(env="Pendulum-v1", algo="ppo", **SMALL | {"steps": 400} | settings)

    first = ppo()
    again = train(f"{first.path}/config.yaml", steps=400)
    assert first.summary["best"] == again.summary["best"] != ppo(seed=1).summary["best"]
    assert 400 <= first.summary["steps"] < 440
    assert ppo(steps=None, max_seconds=0.1).summary["reason"] == "max_seconds"
    assert ppo(metrics_seconds=1e-3, callback=lambda line: True).summary["reason"] == "callback"


@pytest.mark.usefixtures("_ray")
def test_the_environments_own_error_ends_the_run(train, tmp_path):
    with pytest.raises(a3c.EnvError, match="the pump is dry"):
        train(env=toys.Faulty, env_args={"fault": "raise", "at": 40}, algo="ppo", **SMALL)
    assert summary(tmp_path / "run1")["status"] == "failed"


@slow
@pytest.mark.usefixtures("_ray")
@pytest.mark.parametrize(
    ("algo", "fault", "message"),
    [("ppo", "crash", "process died"), ("impala", "hang", "env_timeout")],
)
def test_a_lost_worker_ends_the_run(train, algo, fault, message):
    settings = SMALL | {"env_args": {"fault": fault, "at": 40}, "workers": 1, "env_timeout": 5}
    with pytest.raises(a3c.TrainingError, match=message):
        train(env=toys.Faulty, algo=algo, **settings)


@slow
@pytest.mark.usefixtures("_ray")
def test_untestable_environment_gets_one_instance_per_worker(tmp_path):
    def create_env(host_pid=os.getpid()):  # noqa: B008
        assert os.getpid() == host_pid or psutil.Process().name().startswith("ray::")
        return toys.Counter()

    run = a3c.train(env=create_env, algo="ppo", workers=1, steps=200, out=tmp_path)
    assert (run.config.envs_per_worker, run.summary["status"]) == (1, "finished")


@slow
def test_ctrl_c_leaves_a_summary_and_nothing_else(command, tmp_path):
    words = "cartpole", "algo=appo", "steps=null", "stop_return=null", "dashboard=false"
    run = command("train", *words, "--out", "run", env={"HOME": str(tmp_path)})
    run.until(lambda: len(lines(tmp_path / "run")) > 1, 200)
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait() == 130, run.stderr
    run.leaves_nothing()
    assert summary(tmp_path / "run")["status"] == "interrupted"
    assert all(line.startswith("Training") or "steps/s" in line for line in run.stderr.splitlines())
    assert not (tmp_path / "ray_results").exists()
