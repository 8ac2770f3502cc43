import pytest

import a3c
from a3c.runs import metrics
from a3c.runs.directory import RunDirectory
from tests.numeric_envs import SignEnv


@pytest.mark.parametrize("kind", ["observation", "reward"])
@pytest.mark.parametrize(("algo", "outlier_step"), [("a3c", 0), ("a3c", 100), ("dqn", 1)])
def test_outlier_is_reported_and_the_task_is_learned(tmp_path, capfd, kind, algo, outlier_step):
    env_args = {"outlier_kind": kind, "outlier_step": outlier_step}
    settings = {"algo": algo, "steps": 4000, "workers": 0, "out": tmp_path}
    run = a3c.train(env=SignEnv, env_args=env_args, **settings)
    assert capfd.readouterr().err.count(f"{kind} outlier") == 1
    last_record = metrics.read(RunDirectory(tmp_path).store)[-1]
    assert last_record[f"{kind}_outliers"] == run.summary[f"{kind}_outliers"] >= 1
    assert (
        a3c.evaluate(run, env=SignEnv, env_args={"outlier_kind": None}, episodes=3).return_mean
        == 10
    )


def test_constant_feature_has_no_effect_on_the_stored_policy(tmp_path):
    run = a3c.train(env=SignEnv, steps=2000, workers=0, out=tmp_path)
    policy = a3c.load(run)
    arrays = policy.model.observations.from_list([[1, value] for value in (0.5, 0.5001, -3)])
    outputs, _ = policy.model.outputs(arrays, None)
    assert outputs[0].any() and outputs == pytest.approx(outputs[[0, 0, 0]])
