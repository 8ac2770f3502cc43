"""The format of demonstrations: what `record` writes, and what people write themselves."""

import zipfile

import hypothesis
import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.config.settings import ModelConfig
from a3c.envs import demo_columns, demo_file
from a3c.envs.actions import ActionMap
from a3c.envs.observations import ObservationMap
from tests import toys
from tests.envs.test_spaces import ARRAYS, IMAGES, nested

SEEN = spaces.Dict(place=spaces.Box(-1, 1, (2,)), view=spaces.Box(0, 255, (16, 18, 3), np.uint8))
DONE = spaces.Tuple([spaces.Discrete(3, start=5), spaces.Box(0, 10, (1,))])
GOOD = {
    "observations.place": np.float32([[0, 1], [0.5, 1], [-1, 0]]),
    "observations.view": np.arange(3 * 16 * 18 * 3).reshape(3, 16, 18, 3).astype(np.uint8),
    "actions.0": np.array([5, 7, 6]),
    "actions.1": np.float32([[0], [2.5], [10]]),
    "action_masks": np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0]], bool),
    "terminated": np.array([True, False, False]),
    "truncated": np.array([False, False, True]),
}


def read(file, observation=SEEN, action=DONE):
    maps = ObservationMap(observation, ModelConfig()), ActionMap(action)
    columns = demo_file.unpacked(file.read_bytes())
    return demo_columns.convert_columns(columns, *maps, episodic=True)[0]


def saved(tmp_path, changes):
    np.savez(tmp_path / "d.npz", **{k: v for k, v in (GOOD | changes).items() if v is not None})
    return tmp_path / "d.npz"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {name: array.astype(">f8") for name, array in GOOD.items()},
        {name: array[..., None] for name, array in GOOD.items()},
        {name: np.asfortranarray(array) for name, array in GOOD.items()},
        {name: array.tolist() for name, array in GOOD.items()},
        {"actions.1": [0, 2.5, 10.000001], "truncated": [1, 0, 0]},
        {"actions.0": None, "actions/0": [5, 7, 6]},
        {"rewards": [np.nan], "infos": np.array([{}]), "next_observations": [0]},
        {"observations.place": [[0, 1], [9, 9], [0.5, 1], [-1, 0], [9, 9]]},  # with the last ones
    ],
)
def test_harmless_differences_make_none(tmp_path, changes):
    columns = demo_columns.columns_of(read(saved(tmp_path, changes)))
    assert columns.keys() == GOOD.keys()
    for name, array in GOOD.items():
        np.testing.assert_array_equal(columns[name], array, strict=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actions.0": None, "actions.1": None, "moves": [1]}, "no 'actions', only .*moves"),
        ({"observations.view": None}, "no 'observations.view'"),
        ({"observations.place": np.zeros((3, 3))}, r"shape \(3, 3\).*needs \(steps, 2\)"),
        ({"observations.place": np.zeros((6, 2))}, "6 rows, and there are 3 actions"),
        ({"observations.place": [[0, 0], [0, np.nan], [0, 0]]}, "Row 1 .* nan"),
        ({"observations.place": np.array([{}, {}, {}])}, "Python objects"),
        ({"observations.view": GOOD["observations.view"] / 255}, "Row 0 .* not in Box"),
        ({"actions.0": [0, 1, 2]}, r"Row 0 of 'actions.0' has 0, which is not in Discrete\(3"),
        ({"actions.0": [5, 5.5, 6]}, "Row 1 of 'actions.0' has 5.5"),
        ({"actions.0": ["a", "b", "c"]}, "not numbers"),
        ({"actions.0": np.eye(3)}, r"shape \(3, 3\)"),
        ({"actions.0": 5}, r"shape \(\)"),
        ({"actions.0": []}, "no steps"),
        ({"actions.1": [0, 1, 90]}, "Row 2 of 'actions.1' has 90"),
        ({"action_masks": np.ones((3, 2))}, r"not \(3, 3\) flags"),
        ({"action_masks": np.eye(3)}, "forbids the action of row 1"),
        ({"action_masks": None, "acton_masks": np.eye(3)}, "should be named 'action_masks'"),
        ({"terminated": [0, 2, 0]}, "neither 0 nor 1"),
        ({"terminated": None}, "no 'terminated'"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(tmp_path, changes, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        read(saved(tmp_path, changes))


def test_any_damage_is_refused_or_harmless(tmp_path):
    np.savez_compressed(file := tmp_path / "d.npz", **GOOD)
    whole, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(len(whole), size=300).tolist():
        file.write_bytes(whole[:place] + (rng.bytes(1) + whole[place + 1 :]) * (place % 5 > 0))
        try:
            np.testing.assert_array_equal(read(file).seen[0], GOOD["observations.place"])
        except a3c.UsageError:
            refused += 1
    assert refused > 150


def test_a_file_that_unpacks_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_file, "MOST_BYTES", 10**5)
    with zipfile.ZipFile(file := tmp_path / "d.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", bytes(10**6))
    with pytest.raises(a3c.UsageError, match="limit"):
        read(file)


@hypothesis.settings(max_examples=30, phases=[hypothesis.Phase.generate])
@hypothesis.given(nested(ARRAYS | IMAGES), nested(ARRAYS))
def test_samples_of_any_spaces_are_read_as_the_environment_gives_them(tmp_path, seen, done):
    observations, actions = ObservationMap(seen, ModelConfig()), ActionMap(done)
    seen.seed(0), done.seed(0)
    shown, taken = ([space.sample() for _ in range(3)] for space in (seen, done))
    columns = {"terminated": [0, 0, 1], "truncated": [0, 0, 0]}
    for root, mapping, rows in ("observations", observations, shown), ("actions", actions, taken):
        columns |= {
            demo_columns.key(root, x): [x.pick(row) for row in rows] for x in mapping.leaves
        }
    np.savez(tmp_path / "d.npz", **columns)
    got = read(tmp_path / "d.npz", seen, done)
    for mine, theirs in zip(got.seen, observations.from_list(shown), strict=True):
        np.testing.assert_array_equal(mine, theirs, strict=True)
    for name, array in demo_columns.columns_of(got).items():
        np.testing.assert_allclose(array * 1.0, np.array(columns[name], float), 1e-6, 1e-4)


@pytest.mark.parametrize("truncate", [False, True])
def test_record_writes_what_was_seen_and_how_each_episode_ended(train, tmp_path, truncate):
    run = train(env=toys.Counter, env_args={"length": 3, "truncate": truncate}, steps=1)
    a3c.record(run, tmp_path / "d.npz", env=toys.Counter, episodes=2)
    file = np.load(tmp_path / "d.npz")
    assert file["observations"].tolist() == [[0], [1], [2]] * 2
    assert file["actions"].tolist() == [a3c.load(run).act(x) for x in file["observations"]]
    assert file["terminated"].tolist() == [False, False, not truncate] * 2
    assert file["truncated"].tolist() == [False, False, truncate] * 2


def test_the_commands_record_and_refuse_another_environments_file(train, command, tmp_path):
    recording = command("record", train(env="FrozenLake-v1", algo="value-iteration").path, "d.npz")
    assert recording.wait() == 0, recording.stderr
    with np.load(tmp_path / "d.npz") as file:
        assert (file["terminated"] | file["truncated"]).sum() == 20
    run = command("train", "env=a3c/WindyGrid-v0", "algo=maxent-irl", "demos=d.npz", "--out=run")
    assert run.wait() == 2
    assert run.stderr.startswith("error: demos=d.npz: by the environment's table, row")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "limit", "doubt"),
    [
        ({}, 3, None),
        ({"truncated": [0, 0, 0], "terminated": [0, 0, 1]}, 4, None),
        ({"truncated": [0, 0, 0], "terminated": [0, 0, 1]}, 3, "1 of 1 episodes are marked"),
        ({"terminated": [0, 0, 1]}, 4, "1 of 1 episodes are marked"),
        ({"observations": [[4.8000003, 0, 0, 0]] * 3}, 3, None),
        ({"observations": [[0, 0, 12, 0]] * 3}, 3, "100% of the rows of 'observations'"),
    ],
)
def test_a_likely_slip_that_may_be_none_is_named(train, tmp_path, capsys, changes, limit, doubt):
    right = {"observations": np.zeros((3, 4)), "actions": [0, 1, 0]}
    right |= {"terminated": [0, 0, 0], "truncated": [0, 0, 1]}
    np.savez(file := tmp_path / "d.npz", **right | changes)
    task = {"env": "CartPole-v1", "env_args": {"max_episode_steps": limit}}
    train(**task, algo="airl", demos=file, steps=1)
    said = capsys.readouterr().err
    assert (doubt in said) if doubt else ("demos=" not in said)
