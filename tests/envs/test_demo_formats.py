"""Demonstrations in other libraries' layouts, and as people record them."""

import pickle

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from PIL import Image

import a3c
from a3c.config.settings import ModelConfig
from a3c.envs import demo_columns, demo_file
from a3c.envs.actions import ActionMap
from a3c.envs.demo_formats import read_demonstrations
from a3c.envs.observations import ObservationMap
from tests import mask_envs

OBSERVATION_SPACE, ACTION_SPACE = spaces.Box(-99, 99, (2,)), spaces.Discrete(3)
# Three episodes: terminated after 2 steps, truncated by the time limit of 4, and unfinished.
TIME_LIMIT, SPLITS = 4, [2, 6]
OBSERVATIONS, ACTIONS = np.arange(18.0).reshape(9, 2), np.arange(9) % 3
TERMINATED, TRUNCATED = np.arange(9) == 1, np.arange(9) == 5
DONES = TERMINATED | TRUNCATED
WITH_FINAL_ROWS = np.insert(OBSERVATIONS, [2, 6, 9], -1, axis=0)
BASE = {"observations": OBSERVATIONS, "actions": ACTIONS}


def load(path, observation_space=OBSERVATION_SPACE, action_space=ACTION_SPACE, **options):
    maps = ObservationMap(observation_space, ModelConfig()), ActionMap(action_space)
    options = {"episodic": True, "time_limit": TIME_LIMIT} | options
    return demo_columns.convert_columns(read_demonstrations(path)[0], *maps, **options)


def assert_loads_example(path):
    demos, warnings = load(path, uses_termination=True)
    assert np.array_equal(demos.seen[0], OBSERVATIONS)
    assert np.array_equal(demos.action.choices[:, 0], ACTIONS)
    assert np.array_equal(demos.terminated, TERMINATED)
    assert demos.starts.tolist() == [0, *SPLITS] and not warnings


def save_npz(directory, arrays):
    np.savez(directory / "demos.npz", **arrays)
    return directory / "demos.npz"


def save_hdf5(path, arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def save_arrow(directory, columns, shard_count=1):
    directory.mkdir(parents=True, exist_ok=True)
    table = pa.table(columns)
    for index, rows in enumerate(np.array_split(np.arange(len(table)), shard_count)):
        path = directory / f"data-{index:05}-of-{shard_count:05}.arrow"
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table.take(rows))
    return directory


def create_imitation_columns():
    return {
        "obs": [episode.tolist() for episode in np.split(WITH_FINAL_ROWS, [3, 8])],
        "acts": np.split(ACTIONS, SPLITS),
        "infos": [["{}"] * length for length in (2, 4, 3)],
        "terminal": [True, True, False],
    }


class FailsWhenUnpickled:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


NPZ_LAYOUTS = {
    "stable-baselines": {
        "obs": OBSERVATIONS,
        "actions": ACTIONS[:, None],
        "episode_starts": np.roll(DONES, 1) | (np.arange(9) == 0),
        "rewards": np.ones(9),
        "episode_returns": [2, 4],
    },
    "imitation": {
        "obs": WITH_FINAL_ROWS,
        "acts": ACTIONS,
        "infos": np.array([FailsWhenUnpickled()] * 9),
        "indices": SPLITS,
        "terminal": [True, True, False],
    },
    "singular": {"state": OBSERVATIONS, "action": ACTIONS * 1.0, "done": DONES * 1.0},
    "obs-before-state": {"obs": OBSERVATIONS, "state": [1], "acts": ACTIONS, "dones": DONES},
    "replay-buffer": BASE | {"dones": DONES, "timeouts": TRUNCATED, "next_observations": [0]},
    "terminated-and-done": BASE | {"terminated": TERMINATED, "done": DONES},
    "no-timeout-flags": BASE | {"terminals": TERMINATED},
    "episode-ids": BASE | {"episode": np.repeat([7, 3, 5], [2, 4, 3])},
    "final-rows": BASE | {"observations": WITH_FINAL_ROWS[:-1], "dones": DONES},
    "trailing-row": BASE | {"observations": np.r_[OBSERVATIONS, [[0, 0]]], "dones": DONES},
    "vector-axis": {name: x[:, None] for name, x in (BASE | {"dones": DONES}).items()},
    "batch-axis": {name: x[None] for name, x in (BASE | {"dones": DONES}).items()},
}


@pytest.mark.parametrize("layout", NPZ_LAYOUTS)
def test_npz_layouts_give_the_same_demonstrations(tmp_path, layout):
    assert_loads_example(save_npz(tmp_path, NPZ_LAYOUTS[layout]))


def test_episode_returns_show_that_the_last_episode_finished(tmp_path):
    path = save_npz(tmp_path, NPZ_LAYOUTS["stable-baselines"] | {"episode_returns": [2, 4, 3]})
    assert np.flatnonzero(load(path)[0].terminated).tolist() == [1, 8]


def test_d4rl_file(tmp_path):
    extras = {"infos/qpos": np.ones((9, 5)), "metadata/algorithm": "SAC", "rewards": np.ones(9)}
    arrays = BASE | {"terminals": TERMINATED, "timeouts": TRUNCATED} | extras
    assert_loads_example(save_hdf5(tmp_path / "expert.hdf5", arrays))


def test_minari_directory(tmp_path):
    arrays = {}
    for name, episodes in {
        "observations": np.split(WITH_FINAL_ROWS, [3, 8]),
        "actions": np.split(ACTIONS, SPLITS),
        "terminations": np.split(TERMINATED, SPLITS),
        "truncations": np.split(TRUNCATED, SPLITS),
    }.items():
        arrays |= {f"episode_{i}/{name}": x for i, x in zip((2, 9, 10), episodes, strict=True)}
    save_hdf5(tmp_path / "data" / "main_data.hdf5", arrays)
    assert_loads_example(tmp_path)


def test_minari_tuple_observations_and_info_masks(tmp_path):
    masks = [[1, 0, 1], [0, 1, 1], [0, 0, 0]]
    episode = {"observations/_index_0": [0, 1, 1], "actions": [0, 1], "terminations": [0, 1]}
    episode["infos/action_mask"] = masks
    path = save_hdf5(tmp_path / "d.h5", {f"episode_0/{k}": v for k, v in episode.items()})
    demos, _ = load(path, spaces.Tuple([spaces.Discrete(2)]))
    assert demos.seen[0].tolist() == [[0], [1]] and np.array_equal(demos.mask, masks[:2])


@pytest.mark.parametrize("shard_count", [1, 2])
def test_imitation_arrow_directory(tmp_path, shard_count):
    assert_loads_example(save_arrow(tmp_path, create_imitation_columns(), shard_count))


def test_arrow_dataset_dict_with_a_row_for_each_step(tmp_path):
    save_arrow(tmp_path / "train", {"obs": OBSERVATIONS.tolist(), "action": ACTIONS, "done": DONES})
    (tmp_path / "train" / "state.json").write_text("{}")
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train"]}')
    assert_loads_example(tmp_path)


def test_stable_baselines_image_files(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(2, 16, 16, 4), dtype=np.uint8)
    (tmp_path / "recorded_images").mkdir()
    for index, frame in enumerate(frames):  # OpenCV takes the array as BGRA
        Image.fromarray(frame[..., [2, 1, 0, 3]]).save(tmp_path / f"recorded_images/{index}.png")
    names = [f"moved/recorded_images/{index}.png" for index in range(2)]
    _, data = read_demonstrations(save_npz(tmp_path, {"obs": names, "actions": [0, 1]}))
    assert np.array_equal(demo_file.unpacked(data)["observations"], frames)


def test_arrays_with_an_episode_axis(tmp_path):
    observations = np.arange(16.0).reshape(2, 4, 2)
    demos, _ = load(save_npz(tmp_path, {"obs": observations, "acts": [[0, 1, 2], [2, 1, 0]]}))
    assert np.array_equal(demos.seen[0], observations[:, :3].reshape(6, 2))
    assert demos.starts.tolist() == [0, 3]


def test_continuous_actions_outside_the_bounds_are_clipped(tmp_path):
    def load_actions(values):
        path = save_npz(tmp_path, {"obs": np.zeros((len(values), 2)), "acts": values})
        demos, warnings = load(path, action_space=spaces.Box(-2, 2, (1,)), episodic=False)
        return demos.action.reals[:, 0].tolist(), warnings

    assert load_actions([-2.1, 1, 2.15]) == ([-1, 0.5, 1], [])
    reals, warnings = load_actions([3.0] + [0] * 19)
    assert reals[0] == 1 and "5.0% of the rows of 'actions' were clipped" in warnings[0]
    with pytest.raises(a3c.UsageError, match="Row 1 of 'actions' has 45"):
        load_actions([0, 45, -90])


def test_dones_without_a_time_limit_warn_where_termination_matters(tmp_path):
    path = save_npz(tmp_path, BASE | {"dones": DONES})
    assert not load(path, time_limit=None)[1]
    (warning,) = load(path, time_limit=None, uses_termination=True)[1]
    assert "2 of 3 episodes are taken as terminated" in warning


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (BASE, "no 'terminated', 'dones' or 'episode_starts'"),
        (BASE | {"terminals": DONES, "terminations": DONES}, "Both 'terminals' and 'terminations'"),
        (
            BASE | {"observations": WITH_FINAL_ROWS[:10], "dones": TERMINATED},
            "extra row may follow",
        ),
        (BASE | {"episode_id": np.arange(9) % 2}, "interleaved"),
        (NPZ_LAYOUTS["imitation"] | {"indices": [6, 2]}, "'indices' must be increasing"),
        (NPZ_LAYOUTS["imitation"] | {"terminal": [1, 1]}, r"'terminal' .* not \(3,\) flags"),
        (BASE | {"observations": np.array([FailsWhenUnpickled()])}, "Python objects"),
        (BASE | {"observations": ["missing.jpg"]}, "'missing.jpg', which is neither"),
        (
            {"obs": np.ones((3, 2, 2)), "acts": np.ones((3, 2)), "dones": np.eye(3, 2)},
            r"two leading axes, \(3, 2\)",
        ),
    ],
)
def test_ambiguous_npz_is_rejected_with_the_cause(tmp_path, arrays, cause):
    with pytest.raises(a3c.UsageError, match=cause):
        load(save_npz(tmp_path, arrays))


def test_one_hot_arrays_are_not_taken_for_a_vector_environment(tmp_path):
    path = save_npz(tmp_path, {"obs": np.eye(3)[ACTIONS], "acts": np.eye(3)[ACTIONS]})
    with pytest.raises(a3c.UsageError, match=r"'actions' has shape \(9, 3\)"):
        load(path, spaces.Discrete(3), episodic=False)


def test_unreadable_files_are_rejected_with_the_cause(tmp_path):
    (tmp_path / "demos.pkl").write_bytes(pickle.dumps(FailsWhenUnpickled()))
    (tmp_path / "cut.h5").write_bytes(save_hdf5(tmp_path / "d.h5", BASE).read_bytes()[:900])
    (tmp_path / "cut.arrow").write_bytes(b"\xff" * 20)
    with h5py.File(save_hdf5(tmp_path / "external.h5", {"actions": [0]}), "a") as file:
        file.create_dataset("observations", (1, 2), "u1", external=[(tmp_path / "d.h5", 0, 2)])
    save_arrow(tmp_path / "short", create_imitation_columns() | {"acts": [[0], [1], [2]]})
    for name, cause in {
        "demos.pkl": "a pickle, which is never loaded",
        "cut.h5": "not a valid HDF5 file",
        "cut.arrow": "not a valid Arrow dataset",
        "external.h5": "'observations' refers to other files",
        "short": "Episode 0 has 3 observations for 1 actions",
        ".": r"no data-\*.arrow files",
        "absent.hdf5": "no such file",
    }.items():
        with pytest.raises(a3c.UsageError, match=cause):
            load(tmp_path / name)


def test_size_limit_applies_to_compressed_hdf5_and_arrow(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_file, "MOST_BYTES", 10**5)
    with h5py.File(save_hdf5(tmp_path / "d.h5", {"actions": [0]}), "a") as file:
        file.create_dataset("observations", (10**12, 2), "f8", chunks=True)
    table = pa.table({"obs": np.zeros(10**5), "action": np.zeros(10**5)})
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(str(tmp_path / "d.arrow"), table.schema, options=options) as writer:
        writer.write_table(table)
    for name in ("d.h5", "d.arrow"):
        with pytest.raises(a3c.UsageError, match="unpacks to more than the limit"):
            load(tmp_path / name)


@pytest.mark.parametrize("observes_mask", [True, False])
def test_mask_in_the_recorded_observation_is_used(tmp_path, observes_mask):
    masks = np.eye(3)[ACTIONS]
    path = save_npz(tmp_path, {"obs/x": OBSERVATIONS, "obs/action_mask": masks, "acts": ACTIONS})
    subspaces = {"action_mask": spaces.Box(0, 1, (3,))} if observes_mask else {}
    demos, _ = load(path, spaces.Dict(x=OBSERVATION_SPACE, **subspaces), episodic=False)
    assert np.array_equal(demos.mask, masks)


def test_cloning_resumes_from_the_copy_of_an_hdf5_file(train, tmp_path):
    cues = np.arange(200) % 2
    path = save_hdf5(tmp_path / "d.hdf5", {"observations": 2 * cues - 1, "actions": cues})
    run = train(env=mask_envs.HiddenMaskEnv, algo="bc", demos=path, steps=500)
    path.unlink()
    run = a3c.train(env=mask_envs.HiddenMaskEnv, out=run.path, resume=True, steps=4000)
    assert run.summary["resumed_from_step"] >= 500
    assert a3c.evaluate(run, env=mask_envs.HiddenMaskEnv).return_mean == 10
