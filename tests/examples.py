"""Runs a page's examples in order, scaled down, in this folder: `python -m tests.examples PAGE`."""

import contextlib
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import a3c
from a3c.cli.audit import FOUND
from a3c.cli.main import app
from a3c.config import reading
from a3c.sweeps import sweeping
from tests.helpers import ROOT, Command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# By a pattern of the command, or of the Python block: why it is not run here.
NOT_RUN = {
    r"^make ": "it is what runs the tests",
    r"^(python3\.14 -m venv|pip install) ": "test_install.py installs; PyTorch's index is remote",
    r"docker compose ": "it needs Docker; tests/cluster runs the services without it",
    r"--address |^export RAY_": "it needs a cluster; tests/cluster joins one and submits to it",
    r"^grpcurl ": "it needs grpcurl and a live server; tests/serving/test_command.py has both",
    r"env=my_module:": "it stands for the reader's module",
    r"^return ": "it is one line of the reader's `step`",
    r"env=minigrid:": "MiniGrid comes with the benchmarks' extra alone",
}
IN_A_SHELL = r"\(?(openssl|umask|cat|cp|mkdir|ls|echo) "
RUNNABLE = rf"a3c |python \S+\.py|{IN_A_SHELL}"
SECONDS = 0.5  # of each training
validate, run_sweep = reading.validate, sweeping.run


def examples(page):
    """Yield the language and text of each block, or of each command in a shell's block."""
    for _, language, text in re.findall(r"(?ms)^( *)```(\w*)\n(.*?)^\1```", page.read_text()):
        if language not in ("sh", "bash", "shell", ""):
            yield language, textwrap.dedent(text)
            continue
        for line in map(str.strip, text.replace("\\\n", "").splitlines()):
            synopsis = re.search(r"\bRUN\b|\[CONFIG|\[--", line)
            wanted = language or (line.startswith("a3c ") and not synopsis)
            if wanted and shlex.split(line, comments=True):
                yield "sh", line


def excused(text):
    return any(re.search(pattern, text) for pattern in NOT_RUN)


def scaled_down(settings):
    """The settings are checked as they are written, and only then cut."""
    config = validate(settings)
    few = {"episodes": 2} if config.ranked else {}
    brief = config.evaluation.model_copy(update=few | {"max_steps": 200})
    cuts = {"workers": 0, "max_seconds": SECONDS, "evaluation": brief}
    return config.model_copy(update={k: x for k, x in cuts.items() if k not in config.foreign})


def brief_sweep(config, settings, **where):
    """Trials are in other processes, so they are cut through their settings."""
    cuts = {"max_seconds": SECONDS, "evaluation": {"episodes": 2}}
    with mock.patch.object(reading, "validate", validate):
        return run_sweep(config, reading.merge(settings, cuts), **where)


def run_command(line):
    if re.match(IN_A_SHELL, line):
        subprocess.run(["bash", "-ec", line], check=True)
        return
    program, *words = shlex.split(line, comments=True)
    with contextlib.ExitStack() as stack:
        if words[-2:-1] == [">"]:
            file = stack.enter_context(Path(words[-1]).open("w"))
            stack.enter_context(contextlib.redirect_stdout(file))
            del words[-2:]
        if program == "python":
            with mock.patch.object(sys, "argv", words):
                runpy.run_path(words[0], run_name="__main__")
        elif words[0] == "serve":
            server = Command(*words, "--host", "127.0.0.1", "--port", "0", cwd=".")
            stack.callback(server.end)
            server.until(lambda: "Serving" in server.stdout)
        else:
            assert app(words, prog_name="a3c", standalone_mode=False) in (None, 0, FOUND)


def run_page(page):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    found, names = list(examples(page)), {"__name__": "__main__"}
    code = "\n".join(text for _, text in found)
    if "runs/pole" in code and not re.search(r'out[ =]"?runs/pole', code):
        a3c.train("cartpole", out="runs/pole")  # of the quick start
    for language, text in found:
        print(f"--- {text}", file=sys.stderr)
        if named := re.match(r"# (\w+\.(?:yaml|py))\b", text):
            Path(named[1]).write_text(text)
        if excused(text):
            continue
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            run_command(text)


if __name__ == "__main__":
    with (
        mock.patch.object(reading, "validate", scaled_down),
        mock.patch.object(sweeping, "run", brief_sweep),
    ):
        run_page(Path(sys.argv[1]))
