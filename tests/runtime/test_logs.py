"""Ray's logs are bounded, removed after a success, and kept after a failure."""

import re
import tempfile
from pathlib import Path

import pytest

from tests.helpers import QUICK

SETTINGS = "env=tests.runtime.printing_env:PrintingEnv", "steps=300", "envs_per_worker=1", *QUICK


@pytest.fixture
def ray_directory(monkeypatch):
    """Ray's temporary directory, which already has the session of another run."""
    with tempfile.TemporaryDirectory(prefix="a3c test ", dir="/tmp") as parent:
        monkeypatch.setenv("RAY_TMPDIR", parent)
        Path(parent, "ray/session_other").mkdir(parents=True)
        yield Path(parent, "ray")


def find_kept_logs(process):
    (directory,) = re.findall(r"^Ray's logs are kept in (.+)$", process.stderr, re.MULTILINE)
    return Path(directory)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "process_count"),
    [
        (["train", "workers=1"], 2),
        (["train", "workers=1", "algo=ppo"], 1),
        (["sweep", "seed=[0,1]", "parallel=1"], 1),
    ],
    ids=["a3c", "rllib", "sweep"],
)
def test_logs_are_bounded_and_removed(command, tmp_path, ray_directory, arguments, process_count):
    options = "dashboard=true", "--out", "résultats 東京 🚀"
    process = command(
        *arguments, *SETTINGS, *options, env={"FLOOD_MARKER_DIRECTORY": str(tmp_path)}
    )
    assert process.wait(240) == 0, process.stderr
    process.leaves_nothing()
    assert len(list(tmp_path.glob("flooded-*"))) >= process_count
    assert [path.name for path in ray_directory.iterdir()] == ["session_other"]


@pytest.mark.slow
def test_logs_of_a_crash_are_kept(command, ray_directory):
    process = command("train", *SETTINGS, "workers=1", "env_args.failure=crash")
    assert process.wait(240) == 1, process.stderr
    process.leaves_nothing()
    error_files = find_kept_logs(process).glob("worker-*.err*")
    assert any(b"final output before the crash" in path.read_bytes() for path in error_files)


@pytest.mark.slow
def test_logs_of_a_sweep_with_a_failed_trial_are_kept(command, ray_directory):
    process = command("sweep", *SETTINGS, "parallel=1", "env_args.failure=grid(null,broken)")
    assert process.wait(240) == 0, process.stderr
    assert find_kept_logs(process).parents[1] == ray_directory
    assert any(find_kept_logs(process).glob("worker-*.out"))
