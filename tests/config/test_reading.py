import pytest

from a3c import UsageError
from a3c.config import reading
from a3c.config.defaults import GRADIENT_SECONDS, Measured, filled, with_defaults

CLEAN = "env: CartPole-v1\nsteps: 1000000\nlr: 0.0001\nmodel:\n  hidden: [32, 32]\n"


@pytest.fixture
def load(tmp_path):
    def read(data):
        path = tmp_path / "config.yaml"
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return reading.validate(reading.read(path))

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6").replace("0.0001", "1e-4"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", '"1e6"').replace("0.0001", "'1E-4'").replace("32]", '"32"]'),
        CLEAN.replace("model:\n  hidden", "model.hidden"),
        f"---\n# a note\n{CLEAN}\n\natari:\n  # size: 84\nenv_args:\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_settings(load, saved):
    config = load(saved)
    assert config == load(CLEAN)
    assert (type(config.steps), config.steps, config.lr) == (int, 1_000_000, 0.0001)


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i}: &a{i} {{<<: [*a{i - 1}, *a{i - 1}]}}\n" for i in range(1, 25)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "lr: 0.1\n", 'line 6.*duplicate key "lr"'),
        (CLEAN + "model.hidden: [8]\n", "'model.hidden' is given twice"),
        (CLEAN + "gama: 0.9\n", "Unknown setting 'gama'. Did you mean 'gamma'"),
        (CLEAN + "  memry: lstm\n", "Did you mean 'model.memory'"),
        (CLEAN + "encoder: mlp\n", "Did you mean 'model.encoder'"),
        (CLEAN + "learning_rate: 1\n", "Did you mean 'lr'"),
        (CLEAN + "fcnet_hiddens: [8]\n", "Did you mean 'model.hidden'"),
        (CLEAN + "algo: a3d\n", "Did you mean 'a3c'"),
        (CLEAN + "gamma: high\n", "gamma: should be a number"),
        (CLEAN + "gamma: 0,9\n", "gamma: should be a number"),
        (CLEAN + "gamma: .nan\n", "gamma: "),
        (CLEAN + "workers: true\n", "workers: should be a number"),
        (CLEAN + "rollout: 1.5\n", "rollout: should be a valid integer"),
        (CLEAN + "seed: '1e999999999'\n", "seed: "),
        (CLEAN + "atari: 84\n", "atari: should hold settings"),
        (CLEAN + "\tseed: 1\n", "line 6"),
        (CLEAN + "seed: !!python/object/apply:os.getpid []\n", "line 6"),
        ("- env\n", "key: value"),
        ("", "No environment"),
        pytest.param(CLEAN + "#" * reading.MAX_BYTES, "256 KiB", id="large"),
        pytest.param("env_args: " + "[" * 50_000, "limit of 32 levels", id="deep"),
        pytest.param(BOMB, "200,000 values", id="aliases"),
        pytest.param(MERGES, "200,000 values", id="merges"),
        ("a: &a {x: 1}\nb: {<<: *a, y: 1, y: 2}", 'line 2.*duplicate key "y"'),
        (CLEAN + "dashboard: !!bool nope\n", "cannot read 'nope'"),
        (CLEAN + "resources.cpu: 4\n", "Did you mean 'cpus'"),
        ("env: 2048", "env: should be a valid string"),
        ("env_args: &a {again: *a}", "limit of 32 levels"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_overrides_are_typed_and_nested():
    words = ["lr=1e-4", "steps=null", "env=a:B-v0", "env_args.g=9.8", "env_args.wind=true", "lr=1"]
    assert reading.parse_overrides(words) == {
        "lr": 1,
        "steps": None,
        "env": "a:B-v0",
        "env_args": {"g": 9.8, "wind": True},
    }


def test_an_unknown_preset_gets_the_nearest():
    with pytest.raises(UsageError, match="Did you mean 'cartpole'"):
        reading.read("cartpol")


@pytest.mark.parametrize("name", reading.presets())
def test_presets_survive_being_written_out(load, name):
    config = with_defaults(reading.validate(reading.read(name)), Measured("atari", 0, 0))
    assert filled(load(reading.to_yaml(config)), {"synchronous": config.synchronous}) == config


def test_the_batch_and_the_timeout_follow_the_step_time():
    def filled(seconds, **given):
        config = reading.validate({"env": "x", **given})
        return with_defaults(config, Measured("discrete", seconds, seconds))

    assert filled(1e-6) == filled(1e-3)
    slow = filled(0.2)
    assert slow.envs_per_worker * slow.rollout * 0.2 <= GRADIENT_SECONDS
    slowest = filled(20)
    assert (slowest.envs_per_worker, slowest.rollout, slowest.env_timeout) == (1, 4, 600)
    assert filled(20, rollout=64).rollout == 64


def test_a_hash_in_an_override_is_text():
    assert reading.parse_overrides(["env_args.c=#ff0000"]) == {"env_args": {"c": "#ff0000"}}
