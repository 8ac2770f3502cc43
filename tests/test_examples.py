"""Every shell and Python block of the manual runs, or `NOT_RUN` says why it cannot."""

import re
import sys

import pytest

from a3c.config import reading
from a3c.config.settings import Config
from tests.examples import NOT_RUN, PAGES, RUNNABLE, examples, excused
from tests.helpers import ROOT


def has_code(page):
    return any(kind in ("sh", "python") and not excused(text) for kind, text in examples(page))


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(has_code, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_their_order(command, page):
    run = command("-m", "tests.examples", page, program=[sys.executable])
    assert run.wait(300) == 0, run.stderr[-4000:]


def test_every_command_is_run_or_has_a_reason_and_no_reason_is_stale():
    found = [example for page in PAGES for example in examples(page)]
    lines = [text for language, text in found if language == "sh"]
    assert [line for line in lines if not (excused(line) or re.match(RUNNABLE, line))] == []
    assert [each for each in NOT_RUN if not any(re.search(each, text) for _, text in found)] == []


def test_the_settings_that_peers_are_compared_with_exist():
    named = re.findall(r"(?m)^\| `([\w.]+)` \|", (ROOT / "docs/migrating.md").read_text())
    defaults = Config(env="any").model_dump()
    assert len(named) > 20
    assert set(named) <= {*defaults, *reading.dotted(defaults)}
