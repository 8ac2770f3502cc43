"""The manual's examples run, and its tables say what the code does."""

import re
import shlex
import shutil
import sys

import pytest

from tests import settings_page
from tests.helpers import ROOT, lines


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(name, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page(name))


@pytest.mark.slow
def test_the_own_environment_page_trains_a_policy_that_earns(command, tmp_path):
    shutil.copy(ROOT / "examples/warehouse.py", tmp_path)
    for line in blocks("environments.md", "sh")[0].splitlines():
        run = command(*shlex.split(line)[1:])
        assert run.wait() == 0, run.stderr
    assert "info/missed_sales" in lines(tmp_path / "runs/shop")[-1]

    play, encoder = blocks("environments.md", "python")
    settings = 'env="warehouse:Warehouse-v0", model={"encoder": Encoder}, steps=200, workers=0'
    script = f"{play}\n{encoder}\na3c.train({settings})"
    run = command("-c", script, program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert float(run.stdout) > 120  # ordering at random earns about 20


@pytest.mark.slow
def test_the_python_example_runs(command):
    run = command("-c", blocks("training.md", "python")[0], program=[sys.executable])
    assert run.wait() == 0, run.stderr
    assert run.stdout.startswith("solved")


def test_the_settings_page_is_up_to_date():
    assert page("settings.md") == settings_page.current(), "run python -m tests.settings_page"


def test_every_link_in_the_manual_leads_somewhere():
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", path.read_text()):
            name, _, anchor = link.partition("#")
            target = path.parent / name if name else path
            assert target.exists(), (path.name, link)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
                anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in anchors, (path.name, link)
