"""What holds for every method on the engine of workers and a server."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.config.methods import METHODS
from tests import toys
from tests.helpers import lines, newest

NEURAL = [name for name, method in METHODS.items() if method.agent and name != "garic"]
NEURAL = [name for name in NEURAL if "demos" in METHODS[name].foreign]
ONE_CHOICE = [name for name in NEURAL if METHODS[name].spaces == "one choice"]


@pytest.mark.parametrize(
    "settings",
    [
        *({"algo": name} for name in NEURAL),
        {"algo": "reinforce", "baseline": False},
        {"algo": "dueling-dqn", "q": {"dueling": "max", "double": True}},
    ],
    ids=str,
)
def test_it_learns_to_wait_for_a_reward_and_its_config_trains_again(train, settings):
    steps = 4_000 if "dqn" in settings["algo"] else 12_000
    run = train(env=toys.Detour, steps=steps, **settings)
    assert a3c.evaluate(run, env=toys.Detour).return_mean == 1
    again = train(f"{run.path}/config.yaml", env=toys.Detour, steps=1001)
    assert again.config.in_force() == run.config.in_force() | {"steps": 1001}


@pytest.mark.parametrize("algo", ["dqn", "async-sarsa", "reinforce", "q-actor-critic"])
def test_it_learns_from_images_and_keeps_to_masks(train, algo):
    quick = {"replay.warm_up": 200} if algo == "dqn" else {}
    run = train(env=toys.Spot, algo=algo, steps=1_000, rollout=2, **quick)
    assert a3c.evaluate(run, env=toys.Spot).return_mean == 1
    run = train(env=toys.Masked, algo=algo, steps=1_000, **quick)
    assert newest(run).snapshot.counters.updates
    a3c.evaluate(run, env=toys.Masked, sample=True)


@pytest.mark.parametrize("algo", ONE_CHOICE)
@pytest.mark.parametrize("space", [spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete([2, 3])])
def test_a_space_that_it_cannot_handle_is_refused_with_those_that_can(train, algo, space):
    closed = []

    class Env(toys.AnySpaces):
        def close(self):
            closed.append(True)

    with pytest.raises(a3c.UsageError, match=f"{algo} needs one Discrete.*: a3c, a2c, reinforce"):
        train(env=lambda: Env(spaces.Box(-1, 1, (2,), np.float32), space), algo=algo)
    assert closed == [True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "a3c", "q.double": True}, "no use for q, which is for dqn, double-dqn"),
        ({"algo": "async-q", "replay.size": 10}, "no use for replay"),
        ({"algo": "dqn", "baseline": False}, "no use for baseline, which is for reinforce"),
        ({"algo": "dqn", "entropy": 0.1}, "no use for entropy"),
        ({"algo": "reinforce", "gae_lambda": 0}, "no use for gae_lambda"),
        ({"algo": "double-dqn", "q.double": False}, "contradicts q.double=false"),
        ({"algo": "dqn", "replay.warm_up": 5000}, "none of the steps to learn in"),
        ({"algo": "dqn", "model.memory": "lstm"}, "model.memory is for a3c, a2c"),
        ({"algo": "a2c", "synchronous": False}, "a2c is synchronous"),
        ({"algo": "async-sarsa", "q.double": True}, "SARSA takes none"),
    ],
)
def test_a_setting_of_another_method_is_refused(train, settings, message):
    with pytest.raises(a3c.UsageError, match=message):
        train(env="CartPole-v1", **settings)


def test_a_policy_that_exploration_hides_is_found_to_be_solved(train):
    settings = {"q.epsilon": 1, "steps": 1e6, "stop_return": 1}
    run = train(env=toys.Detour, algo="dqn", **settings)
    assert run.summary["status"] == "solved"
    assert run.summary["return_mean"] < 0.8
    assert run.summary["steps"] < 1e6


@pytest.mark.parametrize(
    ("first", "second", "double"),
    [
        ("dqn", "double-dqn", True),
        ("double-dqn", "dqn", False),
        ("a3c", "a2c", None),
        ("a3c", "dqn", False),
        ("dqn", "sarsa", None),
        ("sarsa", "reinforce", None),
    ],
)
def test_a_runs_config_serves_another_method(train, first, second, double):
    earlier = train(env="FrozenLake-v1", algo=first, steps=200)
    config = train(f"{earlier.path}/config.yaml", algo=second, steps=200).config
    assert (config.algo, config.q.double) == (second, double)
    assert (config.lr is None) == (second == "sarsa")
    assert bool(config.synchronous) == (second == "a2c")


def test_checkpoints_are_ranked_while_stop_return_is_out_of_reach(train):
    def ranked_thrice(line):
        ranked.extend({"eval_return_mean"} & line.keys())
        return len(ranked) == 3

    ranked, settings = [], {"checkpoint_seconds": 0.6, "metrics_seconds": 0.1, "steps": 1e6}
    run = train(env=toys.Detour, algo="dqn", stop_return=2, callback=ranked_thrice, **settings)
    assert run.summary["reason"] == "callback"


def test_statistics_keep_step_with_no_episode(train):
    run = train(env=lambda: toys.Counter(8), algo="dqn", steps=8000, replay={"warm_up": 7000})
    assert newest(run).snapshot.statistics["numbers"].mean == pytest.approx(3.5, abs=0.3)


class Lottery(toys.Counter):
    """One action pays 1; the other pays 3 on average, but seldom."""

    def step(self, action):
        reward = 100.0 * (self.np_random.random() < 0.03) if action else 1.0
        return np.float32([0]), reward, True, False, {}


@pytest.mark.parametrize("algo", ["dqn", "async-q"])
def test_a_rare_large_reward_counts_in_full(train, algo):
    run = train(env=Lottery, algo=algo, steps=20_000, evaluation={"episodes": 0})
    assert a3c.load(run).act([0]) == 1


def test_init_from_keeps_a_value_methods_form_and_policy(train):
    first = train(env=toys.Detour, algo="dueling-dqn", q={"dueling": "max"}, steps=4000)
    second = train(env=toys.Detour, algo="dueling-dqn", init_from=first, steps=2000)
    assert second.config.q.dueling == "max"
    assert lines(second)[-1]["epsilon"] == pytest.approx(0.05)
    assert second.summary["return_mean"] > 0.9
    with pytest.raises(a3c.UsageError, match="run of algo=dueling-dqn, and no start for a3c"):
        train(env=toys.Detour, init_from=first)


def test_editing_the_method_of_a_stored_config_is_enough(train, tmp_path):
    text = Path(train(env=toys.Detour, algo="a2c"), "config.yaml").read_text()
    (tmp_path / "edited.yaml").write_text(text.replace("algo: a2c", "algo: a3c"))
    assert train(tmp_path / "edited.yaml", env=toys.Detour).config.synchronous is False


def test_a_policy_that_has_acted_on_images_can_be_sent_to_another_process(train):
    policy, picture = a3c.load(train(env=toys.Spot, steps=100)), toys.Spot().reset(seed=0)[0]
    action = policy.act(picture)
    assert pickle.loads(pickle.dumps(policy)).act(picture) == action
