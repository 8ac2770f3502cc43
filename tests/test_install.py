"""The package as users get it, away from the checkout."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.helpers import ROOT

pytestmark = pytest.mark.slow


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(_folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_solves_cartpole(command, tmp_path, package):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    constraints = ROOT / "constraints.txt"
    install = [venv / "bin/pip", "install", "--quiet", "--constraint", constraints]
    subprocess.run([*install, package(tmp_path)], check=True)
    run = command("train", "cartpole", program=[venv / "bin/a3c"], env={"PYTHONPATH": ""})
    assert run.wait() == 0, run.stderr
    assert run.stdout.startswith("solved")


@pytest.mark.parametrize("folder", [".", "deeper"])
def test_uv_run_trains_with_no_upload_and_no_install(command, tmp_path, folder):
    project = '[project]\nname = "mine"\nversion = "0"\nrequires-python = ">=3.14"\n'
    (tmp_path / "pyproject.toml").write_text(project)
    (tmp_path / "deeper").mkdir()
    uv = Path(sysconfig.get_path("scripts"), "uv"), "run", "--no-sync", "--directory", folder
    words = "a3c", "train", "env=CartPole-v1", "steps=null", "dashboard=false"
    run = command(*words, program=uv, env={"UV_PROJECT_ENVIRONMENT": sys.prefix})
    run.until(lambda: "steps/s" in run.stderr)
    workers = run.actors("Worker")
    assert workers
    assert {(worker.parent().name(), worker.cwd()) for worker in workers} == {
        ("raylet", str((tmp_path / folder).resolve()))
    }
