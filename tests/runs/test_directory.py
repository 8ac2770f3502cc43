import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import a3c
from a3c.runs.checkpoint import sealed
from a3c.runs.directory import RunDirectory
from a3c.runs.store import StoreError, open_store
from tests.helpers import contents, lines, newest, summary


@pytest.fixture
def run(train):
    return train(env="CartPole-v1", steps=3000)


def last(run):
    return Path(run, summary(run)["last_checkpoint"])


def test_a_run_holds_settings_metrics_a_summary_and_checkpoints(train):
    run = train(env="tests.toys:Counter", metrics_seconds=0.01, checkpoint_seconds=0.01, steps=2e4)
    assert summary(run) == run.summary
    assert run.summary.keys() >= {
        *("status", "steps", "updates", "episodes", "return_mean", "train_seconds"),
        *("wall_seconds", "steps_per_second", "worker_restarts", "rejected_updates"),
        *("resumed_from_step", "last_checkpoint"),
    }
    assert (run.summary["status"], run.summary["return_mean"]) == ("finished", 5)
    assert lines(run)[-1]["steps"] == run.summary["steps"]
    assert lines(run)[0]["info/clock"] == 5
    events = EventAccumulator(run.path).Reload().Scalars("return_mean")
    assert [(e.step, e.value) for e in events] == [(x["steps"], 5) for x in lines(run)]
    assert 3 <= len(RunDirectory(run).checkpoints()) <= 4
    assert train(Path(run, "config.yaml"), steps=2e4).config == run.config


def test_the_best_is_loaded_and_spared_and_any_other_by_its_path(run):
    directory = RunDirectory(run)
    first = directory.checkpoints()[0]
    directory.set_best(first, {"return_mean": 1e9})
    directory.prune(1, [])
    assert a3c.load(run).steps == 0
    assert a3c.load(last(run)).steps == run.summary["steps"]


class Killed(BaseException):
    pass


def test_a_save_cut_short_at_any_point_leaves_the_old_or_the_new(run, monkeypatch):
    directory, state = RunDirectory(run), newest(run)
    old, found = state.snapshot.counters.steps, []
    state.snapshot.counters.steps = new = old + 1
    while new not in found:
        allowed = iter(range(len(found)))

        def fsync(_, allowed=allowed):
            if next(allowed, None) is None:
                raise Killed

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(Killed):
            directory.save(state)
        found.append(newest(run).snapshot.counters.steps)
    assert set(found[:-1]) == {old}
    monkeypatch.undo()
    folder = directory.save(state)
    directory.prune(1, [])
    assert len(directory.store.names(folder)) == 3
    assert len(directory.store.names("checkpoints")) == 3  # the new, the best and best.json


def test_a_failing_disk_keeps_the_last_good_checkpoint(train, tmp_path, monkeypatch):
    def fill_the_disk(_):
        def fsync(_):
            raise OSError(28, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)

    timing = {"metrics_seconds": 0.3, "checkpoint_seconds": 0.01, "evaluation.episodes": 0}
    with pytest.raises(StoreError, match="No space left"):
        train(env="CartPole-v1", steps=None, out=tmp_path / "r", callback=fill_the_disk, **timing)
    assert a3c.load(tmp_path / "r").steps > 0


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount a small disk")
def test_a_disk_that_really_fills_up_is_named(command, tmp_path):
    script = 'mkdir disk; mount -t tmpfs -o size=2m none disk; "$@"; s=$?; cp -r disk kept; exit $s'
    program = "unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-m", "a3c"
    words = "env=CartPole-v1", "steps=null", "workers=0", "evaluation.episodes=0", "--out", "disk"
    run = command("train", *words, "checkpoint_seconds=0.1", "keep_checkpoints=99", program=program)
    assert run.wait() == 1
    assert run.stderr.splitlines()[-1] == "error: Cannot write to disk: No space left on device."
    assert a3c.load(tmp_path / "kept").steps > 0


def test_any_changed_bit_or_cut_of_a_checkpoint_is_noticed(run):
    rng = np.random.default_rng(0)
    for path in [last(run) / "manifest.json", last(run) / "policy.safetensors"] * 100:
        whole = path.read_bytes()
        data, at = bytearray(whole), rng.integers(len(whole))
        data[at] ^= 1 << rng.integers(8)
        path.write_bytes(data if rng.random() < 0.9 else whole[:at])
        with pytest.raises(a3c.UsageError, match=r"is damaged|Upgrade a3c"):
            a3c.load(path.parent)
        path.write_bytes(whole)


@pytest.mark.parametrize("name", ["manifest.json", "policy.safetensors", "optimizer.safetensors"])
def test_resume_passes_over_a_damaged_checkpoint_but_never_starts_afresh(train, run, name):
    def damage(folder):
        Path(folder, name).write_bytes(Path(folder, name).read_bytes()[:-5])

    damage(last(run))
    assert newest(run).snapshot.counters.steps == 0
    damage(Path(run, RunDirectory(run).checkpoints()[0]))
    before = contents(run)
    with pytest.raises(a3c.UsageError, match="is damaged"):
        train(out=run, resume=True, steps=9000)
    assert contents(run) == before


def test_resume_refuses_a_newer_format_and_missing_checkpoints(train, run):
    manifest = last(run) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(a3c.UsageError, match="format 99"):
        train(out=run, resume=True, steps=9000)
    shutil.rmtree(Path(run, "checkpoints"))
    with pytest.raises(a3c.UsageError, match="are missing"):
        train(env="CartPole-v1", out=run, resume=True)


def test_a_pickle_is_refused_unopened(run, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (last(run) / "policy.safetensors").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(a3c.UsageError, match="damaged"):
        a3c.load(last(run))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": "this:Env-v0"}, "names the module 'this'.*--allow-import"),
        ({"env": "os:getcwd"}, "would call os:getcwd"),
        ({"model": {"encoder": "this:Encoder"}}, "--allow-import"),
        ({"model": {"encoder": "builtins:print"}}, "not a torch.nn.Module"),
    ],
)
def test_what_a_stored_run_names_is_not_run_unasked(run, change, message):
    path = last(run) / "manifest.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(sealed(manifest | {"config": manifest["config"] | change})))
    with pytest.raises(a3c.UsageError, match=message):
        a3c.evaluate(last(run))


def test_a_second_writer_is_refused(train, run):
    with open_store(run).exclusive(), pytest.raises(a3c.UsageError, match="Another learner"):
        train(out=run, resume=True, steps=9000)


def test_a_new_process_loads_the_same_policy_without_ray(train, command):
    run = train(env="Pendulum-v1", steps=3000)
    observations = np.random.default_rng(0).normal(size=(100, 3)).tolist()
    script = (
        "import a3c, json, sys; policy = a3c.load(sys.argv[1]); assert 'ray' not in sys.modules;"
        "print([policy.act(x).item() for x in json.loads(sys.argv[2])])"
    )
    other = command("-c", script, run.path, observations, program=[sys.executable])
    assert other.wait() == 0, other.stderr
    policy = a3c.load(run)
    assert json.loads(other.stdout) == [policy.act(x).item() for x in observations]
    assert newest(run).snapshot.statistics["numbers"].samples == run.summary["steps"]
