from xml.etree import ElementTree

import numpy as np
import pytest
from gymnasium import spaces
from typer.testing import CliRunner

import a3c
from a3c.cli.main import app
from a3c.config import reading
from a3c.config.garic import MOST_INPUTS, MOST_OUTPUT_LABELS, MOST_RULES
from a3c.errors import UsageError
from tests.test_docs import blocks
from tests.toys import AnySpaces

UNRANKED = {"evaluation": {"episodes": 0}}
UNTRAINED = {"steps": 1, "lr": 0}


def actions(run):
    policy = a3c.load(run)
    seen = np.random.default_rng(0).normal(0, 0.3, (100, *policy.observation_space.shape))
    return np.array([policy.act(row) for row in seen], float)


@pytest.mark.parametrize(
    "settings",
    [reading.read("garic-cartpole"), {"env": "Pendulum-v1"}, {"env": "Acrobot-v1"}],
    ids=["written", "built", "preferences"],
)
def test_printed_rules_are_a_config_that_acts_the_same_untrained(train, tmp_path, settings):
    run = train(settings, algo="garic", steps=3000, **UNRANKED)
    printed = CliRunner().invoke(app, ["rules", run.path])
    assert printed.exit_code == 0, printed.output
    (tmp_path / "tuned.yaml").write_text(printed.stdout)
    again = train(tmp_path / "tuned.yaml", **UNTRAINED)

    np.testing.assert_allclose(actions(again), actions(run), atol=1e-3)
    blank = train(settings, algo="garic", **UNTRAINED, **UNRANKED)
    assert np.abs(actions(blank) - actions(run)).max() > 0.1
    assert again.config.gamma == run.config.gamma


def test_the_largest_built_rule_base_can_be_read_back(train):
    outputs = MOST_OUTPUT_LABELS // MOST_RULES
    boxes = spaces.Box(-1e-3, 1e-3, (MOST_INPUTS,)), spaces.Box(-1e-3, 1e-3, (outputs,))
    sizes = {"garic": {"max_rules": MOST_RULES}, "envs_per_worker": 2, "steps": 100}
    run = train(env=lambda: AnySpaces(*boxes), algo="garic", **sizes, **UNRANKED)
    tuned = a3c.rules(run)
    printed_share = len(tuned.config["garic"]["rules"]) / MOST_RULES
    assert len(tuned.to_yaml()) < printed_share * reading.MAX_BYTES


def test_a_run_is_resumed_and_fine_tuned_with_its_rules(train):
    first = train("garic-cartpole", **UNRANKED)
    resumed = train(out=first.path, resume=True, steps=2000)
    assert resumed.summary["resumed_from_step"] == first.summary["steps"]
    longer = {"env": first.config.env, "env_args": {"half_length": 1}, "algo": "garic"}
    tuned = train(**longer, init_from=resumed, **UNTRAINED, **UNRANKED)
    assert a3c.rules(tuned).after == a3c.rules(resumed).after != a3c.rules(resumed).before


def test_built_weights_are_not_taken_for_written_ones(train):
    built = train(env="Pendulum-v1", algo="garic", **UNRANKED)
    with pytest.raises(UsageError, match="rule base cannot change"):
        train(a3c.rules(built).config, init_from=built)


def test_the_plot_shows_names_as_they_are_written(train, tmp_path):
    names = {"inputs": ["$\\nosuch$", "<b>&", "角"], "outputs": ["_torque"]}
    tuned = a3c.rules(train(env="Pendulum-v1", algo="garic", garic=names, **UNRANKED))
    tuned.plot(tmp_path / "labels.svg")
    shown = {
        text.strip() for text in ElementTree.parse(tmp_path / "labels.svg").getroot().itertext()
    }
    assert {*names["inputs"], "_torque", "lowest", "before", "after"} <= shown
    with pytest.raises(UsageError, match=r"must end in \.png"):
        tuned.plot(tmp_path / "labels.doc")
    with pytest.raises(UsageError, match="Cannot write"):
        tuned.plot(tmp_path / "labels.svg" / "labels.svg")


def test_only_garic_has_rules(train):
    with pytest.raises(UsageError, match="algo=a3c; only garic has rules"):
        a3c.rules(train(env="CartPole-v1", **UNTRAINED, **UNRANKED))


def test_the_manuals_rules_drive_the_car_up_the_hill(train, tmp_path):
    (tmp_path / "car.yaml").write_text(blocks("garic.md", "yaml")[0])
    run = train(tmp_path / "car.yaml", **UNTRAINED, **UNRANKED)
    assert a3c.evaluate(run, episodes=2).return_mean > 80  # it pays 100 at the top


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"garic.labels.force.zreo": [5, 1, 1]}, r"no rule uses labels.force.zreo. Did.*'zero'"),
        ({"garic.rules": [{"if spin is zero": "force is zero"}]}, "garic.rules.0: .*then"),
    ],
)
def test_a_slip_in_a_change_to_the_rules_is_named(train, settings, message):
    with pytest.raises(UsageError, match=message):
        train("garic-cartpole", **settings)


def test_a_label_outside_its_space_is_named(train, capfd):
    train("garic-cartpole", **{"garic.labels.force.large": [40, 5, 5]}, **UNRANKED)
    assert "garic.labels.force.large is outside -30 to 30." in capfd.readouterr().err


def test_printed_rules_explore_as_their_run_did(train):
    built = train(env="Pendulum-v1", algo="garic", lr=0.05, steps=3000, **UNRANKED)
    again = train(a3c.rules(built).config, **UNTRAINED, **UNRANKED)
    assert a3c.load(again).model.noise == pytest.approx(a3c.load(built).model.noise, rel=0.01)


def test_the_preset_can_be_filmed(train, tmp_path):
    result = a3c.record(train("garic-cartpole", **UNRANKED), tmp_path / "pole.gif", max_steps=3)
    assert result.lengths == [3]
