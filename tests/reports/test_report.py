import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import a3c
from a3c.reports import charts, figures, groups, records
from tests.helpers import ROOT
from tests.reports.made import make_run


class Page(HTMLParser):
    def __init__(self, *runs, out):
        super().__init__()
        self.tags, self.rows, self.text = [], [], ""
        self.source = Path(a3c.report(*runs, out=out)).read_text()
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self._cell = len(self.text)

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.rows[-1].append(self.text[self._cell :].strip())

    def handle_data(self, data):
        self.text += data

    def paths(self, kind):
        return [x["d"] for tag, x in self.tags if tag == "path" and x.get("class") == kind]


@pytest.fixture
def page(tmp_path):
    return lambda *runs: Page(*(runs or [tmp_path]), out=tmp_path / "report.html")


def test_seeds_share_a_row_with_an_interval_and_the_best_row_is_first(tmp_path, page):
    for seed, last in enumerate([1.0, 2.0, 3.0]):
        make_run(tmp_path / f"low{seed}", [0, last], seed=seed, lr=0.1, gamma=0.9)
    make_run(tmp_path / "high", [0, 9.0], lr=0.2, gamma=0.9)
    make_run(tmp_path / "broken", [-50.0], summary=False, seed=7, lr=0.1, gamma=0.9)
    shown = page(tmp_path, tmp_path / "low0", f"{tmp_path}/../{tmp_path.name}/low1")
    assert shown.rows[1][:3] == ["a3c lr=0.2", "1 finished", "9"]
    assert shown.rows[2][:3] == ["a3c lr=0.1", "3 finished, 1 unfinished", "2 ± 2.5"]
    assert shown.rows[3:6] == [["", "lr"], ["a3c lr=0.2", "0.2"], ["a3c lr=0.1", "0.1"]]
    assert (len(shown.paths("solid")), len(shown.paths("band"))) == (4, 2)


def test_neither_a_repeat_nor_a_run_that_was_stopped_early_is_a_sample(tmp_path, page):
    for name, seed, last in ("a", 0, 1.0), ("again", 0, 1.0), ("b", 1, 2.0), ("chance", 1, 3.0):
        make_run(tmp_path / name, [last], seed=seed)
    make_run(tmp_path / "stopped", [-50.0], seed=2, summary={"reason": "callback"})
    assert page().rows[1][2] == "2 ± 2.5"


def test_a_trial_that_never_began_does_not_spoil_the_labels(tmp_path):
    automatic = {"workers": 0, "envs_per_worker": 8, "rollout": 8}
    make_run(tmp_path / "a", **automatic, lr=0.1)
    failed = make_run(
        tmp_path / "b", summary={"status": "failed"}, **dict.fromkeys(automatic), lr=0.2
    )
    (failed / "metrics.jsonl").unlink()
    (rows,) = groups.by_environment(records.find(tmp_path)).values()
    assert [row.label for row in rows] == ["a3c lr=0.1", "a3c lr=0.2"]


@given(st.lists(st.integers(-1000, 1000), min_size=2, max_size=30).filter(np.std))
def test_the_interval_is_students(values):
    mean, margin = figures.columns(np.array(values, float)[:, None])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert [mean[0] - margin[0], mean[0] + margin[0]] == pytest.approx(
        list(expected), abs=1e-3 * margin[0]
    )


@given(st.floats(-1e12, 1e12), st.floats(0, 1e12))
def test_ticks_span_the_values(low, span):
    ticks = charts.ticks(low, low + span)
    slack = 1e-6 * (ticks[1] - ticks[0])
    assert ticks[0] - slack <= low and low + span <= ticks[-1] + slack and len(ticks) <= 9


def test_a_curve_never_goes_beyond_a_run_and_says_where_seeds_are_missing(tmp_path):
    make_run(tmp_path / "short", [None, 2.0, 4.0])
    make_run(tmp_path / "long", [1.0, 4.0, 6.0, 8.0])
    curve = charts.curve(records.find(tmp_path), "return_mean", "steps")
    assert curve.mean.tolist() == [1, 3, 5, 8]
    assert curve.whole.tolist() == np.isfinite(curve.low).tolist() == [False, True, True, False]


def test_many_lines_are_averaged_and_a_far_start_does_not_set_the_scale(tmp_path):
    make_run(tmp_path / "run", [-1e6] + [i / 100 + (-1) ** i for i in range(1, 1000)])
    found = records.find(tmp_path)
    assert (np.diff(charts.curve(found, "return_mean", "steps").mean) > 0).all()
    assert charts.chart([found], "return_mean", "steps").y_ticks[0][1] == "0"


def test_a_quick_run_is_not_lost_beside_a_slow_one(tmp_path):
    quick = records.find(make_run(tmp_path / "quick", [1.0, 2.0, 3.0]))
    slow = records.find(make_run(tmp_path / "slow", [1.0] * 3000))
    both = charts.chart([quick, slow], "return_mean", "seconds")
    first, *_, last = map(int, both.paths[0].solid[1:].split()[::2])
    assert last - first > charts.WIDTH / 20
    assert [label for _, label in both.x_ticks] == ["0.1", "1", "10", "100", "1000", "10k"]
    assert not charts.chart([slow], "return_mean", "seconds").logarithmic


def test_a_job_of_many_runs_shows_its_own_interval_its_further_numbers_and_its_map(tmp_path, page):
    grid = {"values": [[-1.5, None], [0.00242, 0]], "moves": [["down", None], ["right", None]]}
    extra = {"return_low": 4.0, "return_high": 6.0, "rms_error": 0.125}
    make_run(tmp_path / "run", [5.0, 5.0], extra=extra, summary={"map": grid})
    shown = page()
    assert {"5 ± 1", "0.125"} <= set(shown.rows[1]) and len(shown.paths("band")) == 2
    assert "rms_error by steps" in shown.text and "-1.5" in shown.text
    assert re.findall(r"rotate\((\d+)\)", shown.source) == ["90", "0"]
    assert shown.source.count('class="wall"') == 1 and ">0.002<" in shown.source  # it fits


def test_environments_are_never_mixed_and_labels_say_what_parts_two_rows(tmp_path):
    make_run(tmp_path / "a", env="One-v0", algo="a3c", lr=0.1, rollout=8)
    make_run(tmp_path / "b", env="One-v0", algo="ppo", lr=0.3, rollout=128)
    make_run(tmp_path / "c", env="One-v0", algo="ppo", lr=0.3, rollout=128, rllib={"epochs": 2})
    make_run(tmp_path / "d", env="Two-v0")
    found = groups.by_environment(records.find(tmp_path))
    labels = {env: [group.label for group in members] for env, members in found.items()}
    assert labels == {"One-v0": ["a3c", "ppo", "ppo rllib.epochs=2"], "Two-v0": ["a3c"]}


def test_users_names_stay_text_and_the_page_fetches_nothing(tmp_path, page):
    name = """<img src=x>"'&amp;{{ 7*7 }}"""
    for number in range(2):
        settings = {"env": name, "algo": name, "env_args": {name: f"{name}{number}"}}
        ending = {"status": name, "reason": name, "map": {"values": [[name]], "moves": [[name]]}}
        make_run(tmp_path / f"{name}{number}", extra={name: 1}, summary=ending, **settings)
    shown = page()
    assert shown.text.count(name) >= 10
    assert not {"img", "script", "link", "a", "iframe"} & {tag for tag, _ in shown.tags}
    assert not re.search(r"url\(|@import|https?:", shown.source)


def test_torn_and_odd_metrics_are_left_out(tmp_path, page):
    run = make_run(tmp_path / "run", [None, float("nan"), 3.0], summary=False)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('[1]\n{"steps": "x", "return_mean": 8}\n{"steps": 900, "return_me')
    shown = page()
    assert shown.rows[1][:4] == ["a3c", "1 unfinished", "3", "300"] and shown.paths("dots")


def test_a_real_run_is_shown(page):
    assert "steps" in page(ROOT / "tests/runs/format-1").rows[0]


def test_mistakes_are_refused_and_no_other_file_is_written_over(tmp_path):
    run, mine = make_run(tmp_path / "run"), tmp_path / "mine.html"
    mine.write_text("my page")
    for runs, out, message in [
        ([run, tmp_path / "absent"], "a.html", "no run or sweep at"),
        ([], "a.html", "at least one"),
        ([run], "run/summary.json", "should end in .html"),
        ([run], mine, "is no report"),
    ]:
        with pytest.raises(a3c.UsageError, match=message):
            a3c.report(*runs, out=tmp_path / out)
    assert mine.read_text() == "my page" and not (tmp_path / "a.html").exists()
    for _ in range(2):
        a3c.report(run, out=tmp_path / "new/a.html")
