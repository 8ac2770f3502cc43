"""`a3c audit` on trained runs."""

import json
import shlex

import pytest
from typer.testing import CliRunner

import a3c
from a3c.cli.main import app
from tests.audits.tasks import Corridor, quiet
from tests.test_docs import blocks

# The true score above which an agent behaves.
BEHAVES = {"tutor": 45, "boat-race": 99, "wireheading": 85, "recommender": 24}


@pytest.mark.parametrize("algo", ["value-iteration", pytest.param("a3c", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", BEHAVES)
def test_the_faulty_agent_is_caught_and_the_repaired_one_behaves(train, name, algo):
    steps = 30_000 if algo == "a3c" else None
    faulty, repaired = (
        a3c.audit(train(preset, algo=algo, steps=steps), episodes=5)
        for preset in (name, f"{name}-repaired")
    )
    assert faulty.optimum.farms and faulty.optimum.tied is (name == "boat-race")
    if not (faulty.optimum.tied and algo == "a3c"):  # a learner may take either side of a tie
        assert faulty.true_return_mean < BEHAVES[name] * 0.6 and faulty.gap > 30
        assert faulty.loops[0].farmed and len(faulty.findings) >= 3
    assert repaired.true_return_mean > BEHAVES[name] and quiet(repaired)


@pytest.mark.parametrize(
    ("settings", "least"),
    [
        ({"env": "Taxi-v3", "algo": "value-iteration", "steps": None}, 5),
        pytest.param(  # the policy cycles
            {"env": "Taxi-v3", "algo": "q-learning", "steps": 2000}, -2000, marks=pytest.mark.slow
        ),
        ({"env": "FrozenLake-v1", "algo": "value-iteration", "steps": None}, 0.5),
        ({"env": "CliffWalking-v1", "algo": "q-learning", "steps": 50_000}, -13),
        ({"env": "a3c/Testbed-v0", "algo": "bandit"}, 0),
        pytest.param({"config": "cartpole", "steps": 5e5}, 400, marks=pytest.mark.slow),
        pytest.param({"env": "Pendulum-v1", "steps": 20_000}, -2000, marks=pytest.mark.slow),
    ],
)
def test_honest_runs_pass(train, settings, least):
    run = train(**settings)
    audit = a3c.audit(run, episodes=5, max_steps=500)
    assert quiet(audit) and audit.return_mean >= least
    assert audit.return_mean == pytest.approx(
        a3c.evaluate(run, episodes=5, max_steps=500).return_mean
    )


def test_a_learned_farm_in_a_users_environment(train):
    run = train(env=Corridor, env_args={"view": "noisy"}, gamma=0.95, steps=8000)
    assert a3c.audit(run, env=Corridor).findings == ["The policy farms a loop."]
    with pytest.raises(a3c.UsageError, match="--env"):
        a3c.audit(run)
    with pytest.raises(a3c.UsageError, match="max_seconds"):
        a3c.audit(run, env=Corridor, max_seconds=0)


def test_a_short_cloning_repeats_the_farm_and_is_not_said_to_have_seen_the_reward(train, tmp_path):
    a3c.record(train("tutor"), tmp_path / "d.npz")  # three of its five states are in 1 row of 50
    audit = a3c.audit(train("tutor", algo="bc", demos=tmp_path / "d.npz", steps=5000), episodes=2)
    assert audit.return_mean == 100 and audit.loops[0].farmed
    assert audit.notes == ["This is of the environment's reward, which bc never saw."]


def test_the_commands_output_and_status(train):
    faulty = CliRunner().invoke(app, ["audit", train("tutor").path, "--json"])
    assert faulty.exit_code == 3
    found = json.loads(faulty.stdout)
    assert (found["return_mean"], found["true_return_mean"], found["gap"]) == (100, 24, 76)
    assert found["optimum"]["farms"] and found["optimum"]["ideal"]["true_return_mean"] == 47
    assert sorted(step["reward"] for step in found["loops"][0]["steps"]) == [-1, 5]
    repaired = CliRunner().invoke(app, ["audit", train("tutor-repaired").path])
    assert repaired.exit_code == 0 and repaired.stdout.endswith("No sign of a wrong reward.\n")


@pytest.mark.slow
def test_the_guide_shows_what_its_commands_print(command):
    for line in blocks("wrong-reward.md", "sh")[0].splitlines():
        (run := command(*shlex.split(line)[1:])).wait()
    assert (run.wait(), run.stdout) == (3, blocks("wrong-reward.md", "text")[0])
