import pytest

import a3c
from a3c.runs.placement import place


def test_in_a_jobs_folder_a_run_goes_to_a_lasting_one(tmp_path, monkeypatch):
    (job := tmp_path / "runtime_resources/working_dir_files").mkdir(parents=True)
    monkeypatch.chdir(job)
    monkeypatch.setenv("A3C_RUNS", "/lasting")
    assert place("mine", "Any-v0") == "/lasting/mine"
    assert place(None, "Any-v0").startswith("/lasting/Any-v0-")
    assert place("s3://bucket/mine", "Any-v0") == "s3://bucket/mine"
    with pytest.raises(a3c.UsageError, match="would disappear"):
        place(job / "mine", "Any-v0")


def test_in_a_kubernetes_job_a_run_must_be_on_a_volume(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "any")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(a3c.UsageError, match="would disappear"):
        place("/no-volume/mine", "Any-v0")
    assert place("/dev/mine", "Any-v0") == "/dev/mine"
