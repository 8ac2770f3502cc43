"""Non-ASCII text in paths, ids, `env_args` and keys, under non-UTF-8 locales and streams."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.config import reading
from a3c.runs.placement import place
from tests.helpers import QUICK, ROOT, Command, lines

TEXT = "é 東京 🚀"
ENV_SETTINGS = f"env: dépôt_東:東京/Entrepôt-v0\nenv_args:\n  libellé: {TEXT}\n"
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
ASCII_STREAMS = {"PYTHONIOENCODING": "ascii"}


class Project:
    """The current directory, HOME and TMPDIR of its commands all have non-ASCII names."""

    def __init__(self, parent, temporary_directory):
        self.directory, self.commands = parent / f"projet {TEXT}", []
        home = self.directory / f"maison {TEXT}"
        home.mkdir(parents=True)
        shutil.copy(ROOT / "tests/unicode_env.py", self.directory / "dépôt_東.py")
        (self.directory / f"{TEXT}.yaml").write_text(ENV_SETTINGS, "utf-8")
        (installation := home / "venv").symlink_to(sys.prefix)
        self.program = installation / "bin/python", "-m", "a3c"
        self.variables = ASCII_LOCALE | ASCII_STREAMS
        self.variables |= {"HOME": str(home), "TMPDIR": temporary_directory}

    def start(self, *arguments):
        process = Command(*arguments, cwd=self.directory, program=self.program, env=self.variables)
        self.commands.append(process)
        return process

    def run(self, *arguments):
        process = self.start(*arguments)
        assert process.wait(240) == 0, process.stderr
        assert not re.search("Traceback|Warning", process.stderr), process.stderr
        return process


@pytest.fixture
def project(tmp_path):
    # Short, because a TMPDIR too long for a socket path is avoided for that reason alone.
    with tempfile.TemporaryDirectory(prefix=TEXT, dir="/tmp") as temporary_directory:
        project = Project(tmp_path, temporary_directory)
        yield project
        for process in project.commands:
            process.end()


@pytest.mark.slow
def test_sweep_of_rllib_and_a3c(project):
    settings = "algo=grid(ppo,a3c)", "workers=0", "steps=300", "parallel=1", *QUICK[1:]
    process = project.run("sweep", f"{TEXT}.yaml", *settings, "dashboard=true")
    assert "Ray dashboard" in process.stderr
    assert "failed" not in process.stderr
    assert len(list(project.directory.glob("runs/sweep-dépôt_東-*/**/summary.json"))) >= 2


@pytest.mark.slow
def test_commands_that_read_a_run(project):
    arguments = "workers=0", *QUICK, "--out", TEXT
    process = project.run("train", f"{TEXT}.yaml", "steps=200", *arguments)
    assert process.stdout.endswith(r"run: \xe9 \u6771\u4eac \U0001f680" + "\n")
    assert any(line.get(f"info/{TEXT}") == 1 for line in lines(project.directory / TEXT))
    project.run("train", "steps=400", "--resume", "--allow-import", *arguments)
    assert json.loads(project.run("eval", TEXT, "--json", "--allow-import").stdout)
    project.run("audit", TEXT, "--episodes=2", "--allow-import")
    project.run("report", TEXT, "--out", f"{TEXT}.html")
    assert TEXT in (project.directory / f"{TEXT}.html").read_text("utf-8")
    project.run("export", TEXT, f"{TEXT}.onnx")
    assert TEXT.encode() in (project.directory / f"{TEXT}.onnx").read_bytes()
    for suffix in ("mp4", "npz"):
        project.run("record", TEXT, f"{TEXT}.{suffix}", "--allow-import")
    project.run("train", f"{TEXT}.yaml", "algo=bc", f"demos={TEXT}.npz", "steps=200", "workers=0")
    server = project.start("serve", TEXT, "--port=0")
    address = server.until(lambda: re.search(r" at (\S+)\n", server.stdout))[1]
    with a3c.Client(address) as client:
        action = client.act({TEXT: np.zeros(1), "température": np.zeros(1)})
    assert list(action) == [f"action {TEXT}"]
    server.process.send_signal(signal.SIGTERM)
    assert server.wait() == 0


def test_rules_are_valid_yaml_on_an_ascii_stream(project, train):
    names = [TEXT, "vitesse", "angle θ", "ω"]
    run = train(env="CartPole-v1", algo="garic", garic={"inputs": names}, steps=100)
    process = project.run("rules", run.path)
    (project.directory / "rules.yaml").write_text(process.stdout)
    assert reading.read(project.directory / "rules.yaml")["garic"]["inputs"] == names


def test_json_escapes_survive_parsing():
    settings = {"env_args": {TEXT: [TEXT]}}
    assert reading.parse_overrides([f"env_args={json.dumps(settings['env_args'])}"]) == settings


def test_undecodable_file_name_is_accepted_and_printed_unchanged():
    name = os.fsdecode(b"d\xe9mos.npz")
    assert reading.parse_overrides([f"demos={name}"]) == {"demos": name}
    script = "import sys, a3c.text_encoding as t; t.escape_unencodable_output(); print(sys.argv[1])"
    variables = os.environ | {"PYTHONIOENCODING": "utf-8:strict", "PYTHONPATH": str(ROOT)}
    output = subprocess.check_output([sys.executable, "-c", script, name], env=variables)
    assert output == b"d\xe9mos.npz\n"


@pytest.mark.parametrize("env_id", ["𠮷" * 70, "🚀"])
def test_default_run_directory_is_a_valid_file_name(env_id):
    name = Path(place(None, env_id)).name
    assert len(name.encode()) <= 255
    assert not name.startswith("-")
