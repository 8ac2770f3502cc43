import os

import pytest
import torch
from hypothesis import HealthCheck, settings

import a3c
from tests.helpers import Command

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["PYTHONFAULTHANDLER"] = "1"  # so a child process that crashes leaves a traceback


@pytest.fixture
def train(tmp_path):
    """Train briefly in this process, into a new directory unless `out` is given.

    The probe for shared state is skipped, since it starts an interpreter. `tests/simulators` covers
    the default settings.
    """
    count = 0

    def run(config=None, **given):
        nonlocal count
        count += 1
        defaults = {"workers": 0, "out": tmp_path / f"run{count}", "steps": 1000}
        defaults["isolate_envs"] = False
        return a3c.train(config, **(defaults | given))

    return run


@pytest.fixture
def command(tmp_path):
    started = []

    def start(*words, **options):
        started.append(Command(*words, cwd=tmp_path, **options))
        return started[-1]

    yield start
    for each in started:
        each.end()
