"""Runs stored by earlier releases. Never write these files again: they must open as they are."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import a3c
from a3c.config.methods import METHODS
from a3c.runs.checkpoint import FORMAT, MANIFEST, sealed
from tests.helpers import newest

HERE = Path(__file__).parent
RUNS = sorted(path.parent for path in HERE.glob("format-*/**/actions.json"))


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: str(path.relative_to(HERE)))
def test_a_stored_run_acts_as_it_did_and_resumes(train, tmp_path, stored):
    run = shutil.copytree(stored, tmp_path / "run")
    wanted = json.loads((run / "actions.json").read_text())
    policy = a3c.load(run)
    actions = [policy.act(observation) for observation in wanted["observations"]]
    np.testing.assert_allclose(np.ravel(actions), np.ravel(wanted["actions"]), atol=1e-5)
    before = newest(run).snapshot.counters.steps
    summary = train(out=run, resume=True, steps=before + 1000).summary
    assert summary["resumed_from_step"] == before < summary["steps"]


def test_every_family_has_a_stored_run_of_todays_format():
    stored = {newest(run).config.family for run in RUNS if run.parent.name == f"format-{FORMAT}"}
    assert stored == {method.family for method in METHODS.values() if method.family.model}


def test_an_atari_run_of_format_2_keeps_its_network_and_scaling(train):
    as_it_was = {"deep": False, "scale_pixels": False}
    given = {"env": "PongNoFrameskip-v4", "envs_per_worker": 1, "evaluation": {"episodes": 0}}
    run = train(**given, steps=64, optimizer="adam", model=as_it_was)
    for path in Path(run).rglob(MANIFEST):
        manifest = json.loads(path.read_text()) | {"format": 2}
        for key in as_it_was:
            del manifest["config"]["model"][key]
        path.write_text(json.dumps(sealed(manifest)))
    resumed = train(out=run.path, resume=True, steps=128)
    assert resumed.config.model == run.config.model


@pytest.mark.parametrize("number", [2, 3])
def test_only_an_early_format_may_lack_the_seal_and_hold_other_methods_settings(tmp_path, number):
    run = shutil.copytree(HERE / "format-3" / "dueling-dqn", tmp_path / "run")
    (path,) = run.rglob(MANIFEST)
    manifest = json.loads(path.read_text()) | {"format": number}
    del manifest["own_sha256"]
    manifest["config"]["gae_lambda"] = 0.9
    path.write_text(json.dumps(manifest))
    if number == 2:
        assert a3c.load(run).config.gae_lambda is None
    else:
        with pytest.raises(a3c.UsageError, match="does not match its checksum"):
            a3c.load(run)
