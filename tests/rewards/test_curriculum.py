import logging

import gymnasium as gym
import numpy as np
import pytest

import a3c
from a3c.envs.vector import Episode
from a3c.errors import UsageError
from a3c.runtime.messages import Push, WorkerId
from tests import toys
from tests.helpers import lines, make_workers, newest, summary

# A counter's return is its length, so these pass or fail whatever the policy.
LENGTHS = [{"length": 2}, {"length": 3}]
PASSING = {"stages": LENGTHS, "threshold": [2, 3], "episodes": 5}
STUCK = PASSING | {"threshold": [2, 4]}


class Sized(toys.Counter):
    def __init__(self, arms=2, **more):
        super().__init__(**more)
        self.action_space = gym.spaces.Discrete(arms)


def test_only_fair_episodes_of_the_present_stage_count():
    server, _ = make_workers(env=toys.Counter, curriculum=PASSING)
    sequence = iter(range(1, 100))

    def stage_after(scores, stage, fair=True):
        episodes = [Episode(score, 1, {}) for score in scores]
        push = Push(WorkerId(0, 1), next(sequence), 0, 1, episodes=episodes, stage=stage, fair=fair)
        server.receive(push)
        return server.counters.stage

    assert stage_after([9] * 9, 0, fair=False) == 0
    assert stage_after([-50, 9, 9, 9, 9], 0) == 0
    assert stage_after([9], 0) == 1
    assert stage_after([9] * 9, 0) == 1
    assert stage_after([9] * 4, 1) == 1
    assert stage_after([9], 1) == 2
    assert stage_after([9], 1) == 2 and server.counters.return_mean() is None
    assert stage_after([7], 2) == 2 and server.counters.return_mean() == 7
    assert server.counters.episodes == 31


def test_quick_successes_do_not_pass_a_stage_while_slow_failures_are_under_way():
    class Uneven(toys.Counter):
        def __init__(self, env_index, easy=False):
            super().__init__(length=20 if env_index == 1 else 1)

    curriculum = {"stages": [{"easy": True}], "threshold": 1, "episodes": 2}
    server, worker = make_workers(env=Uneven, rollout=8, curriculum=curriculum)
    stages = []
    for _ in range(3):
        worker.step()
        stages.append(server.counters.stage)
    assert stages == [0, 0, 1]


@pytest.mark.parametrize("env", [toys.Counter, toys.register_vector_counter("NextStep")])
def test_workers_change_stage_together(env):
    server, *workers = make_workers(2, env=env, curriculum=PASSING | {"episodes": 100})
    seen = []
    for _ in range(12):
        for worker in workers:
            worker.step()
            assert worker._stage == server.counters.stage
        seen.append(server.counters.stage)
    assert sorted(set(seen)) == [0, 1, 2] and seen == sorted(seen)
    assert set(server.counters.recent_returns) == {5}


@pytest.mark.parametrize(
    "more",
    [
        {"model": {"memory": "lstm"}, "auxiliary": {"value_replay": 1}},
        {"algo": "reinforce"},
        {"algo": "dqn", "replay": {"warm_up": 20}},
        {"algo": "async-sarsa"},
        {"algo": "garic"},
        {"algo": "sarsa", "table": {"bins": 6, "low": [0], "high": [6]}, "runs": 3},
    ],
    ids=lambda more: more.get("algo", "a3c"),
)
def test_every_kind_of_method_reaches_the_task(train, more):
    shaped = {"potential": lambda seen: seen[0]}
    run = train(env=toys.Counter, curriculum=PASSING, reward=shaped, steps=700, **more)
    assert (run.summary["stage"], run.summary["return_mean"]) == (2, 5)
    assert run.summary["updates"] and lines(run)[-1]["stage"] == 2


def test_an_easy_stage_neither_solves_nor_ranks_the_run(train, caplog):
    logging.getLogger("a3c").addHandler(caplog.handler)
    curriculum = {"stages": [{"length": 9}], "threshold": 10}
    run = train(env=toys.Counter, curriculum=curriculum, stop_return=8)
    logging.getLogger("a3c").removeHandler(caplog.handler)
    assert (run.summary["status"], run.summary["return_mean"]) == ("finished", None)
    assert (
        run.summary["best"]["return_mean"] == a3c.evaluate(run, env=toys.Counter).return_mean == 5
    )
    assert (lines(run)[-1]["stage"], lines(run)[-1]["stage_return_mean"]) == (0, 9)
    assert "ended at stage 0" in caplog.text


@pytest.mark.parametrize(
    "more", [{}, {"algo": "q-learning", "table": {"bins": [2], "low": [0], "high": [6]}}]
)
def test_a_resume_keeps_the_stage_and_may_change_only_the_threshold(train, more):
    run = train(env=toys.Counter, curriculum=STUCK, steps=400, **more)
    again = {"env": toys.Counter, "out": run, "resume": True}
    assert train(**again, steps=800, curriculum={"threshold": 99}).summary["stage"] == 1
    assert lines(run)[-1]["stage_return_mean"] == 3 and lines(run)[-1]["return_mean"] is None
    with pytest.raises(UsageError, match=r"curriculum\.stages"):
        train(**again, steps=1200, curriculum={"stages": LENGTHS[::-1]})
    assert train(**again, steps=1200, curriculum={"threshold": 3}).summary["return_mean"] == 5


def test_a_tables_lines_say_the_stage_of_their_own_episode(train):
    table = {"bins": 2, "low": [0], "high": [6], "episodes": 13}
    run = train(env=toys.Counter, algo="q-learning", table=table, curriculum=PASSING)
    assert [line["stage"] for line in lines(run)] == [0] * 4 + [1] * 5 + [2] * 4
    assert [line["return_mean"] for line in lines(run)] == [None] * 11 + [5] * 2


def test_stages_are_laid_over_env_args_and_stored_exactly(train):
    built = []

    def env(length, shape=None):
        built.append((length, shape))
        return toys.Counter(length)

    curriculum = {"stages": [{"shape": (1, np.inf)}], "threshold": 99}
    run = train(env=env, env_args={"length": 4}, curriculum=curriculum, steps=64)
    built.clear()
    train(env=env, out=run, resume=True, steps=128)
    assert set(built) == {(4, (1, np.inf)), (4, None)}


@pytest.mark.parametrize("algo", ["a3c", "q-learning"])
@pytest.mark.parametrize(
    ("env", "curriculum", "words"),
    [
        (toys.Counter, {"stages": [{}, {"lenght": 2}]}, r"stages\[1\].*Did you mean 'length'"),
        (Sized, {"stages": [{"lenght": 2}]}, r"(?s)stages\[0\].*lenght"),
        (Sized, {"stages": [{}, {"arms": 3}]}, r"stages\[1\] has the action space Discrete\(3\)"),
        ("a3c/SparseChain-v0", {"stages": [{"start": 19}]}, r"stages\[0\]: The chain starts"),
        (Sized, {"stages": LENGTHS, "threshold": None}, "needs a threshold"),
        (Sized, {"stages": LENGTHS, "threshold": [1]}, "2 stage"),
        (Sized, {}, "needs stages"),
        (Sized, {"stages": [3]}, r"curriculum\.stages\.0"),
    ],
)
def test_a_bad_curriculum_is_refused_at_the_start(train, tmp_path, algo, env, curriculum, words):
    with pytest.raises(UsageError, match=words):
        train(env=env, algo=algo, curriculum={"threshold": 1} | curriculum)
    assert not list(tmp_path.rglob("checkpoints"))


@pytest.mark.parametrize("algo", ["value-iteration", "td0", "ppo"])
def test_a_method_that_cannot_take_stages_refuses_them(train, algo):
    with pytest.raises(UsageError, match="no use for curriculum"):
        train(env="a3c/SparseChain-v0", algo=algo, curriculum=PASSING)


USERS_MODULE = """
import os
from tests.toys import Counter

class Noting(Counter):
    def __init__(self, length=5):
        super().__init__(length)

    def step(self, action):
        *result, info = super().step(action)
        return *result, {"length": self.length}

def height(observation):
    open(os.path.join(os.path.dirname(__file__), f"paid-{os.getpid()}"), "w").close()
    return observation[0]
"""


@pytest.mark.slow
def test_the_stage_survives_a_killed_worker_and_server(command, tmp_path):
    (tmp_path / "mine.py").write_text(USERS_MODULE)
    words = "env=mine:Noting reward.potential=mine:height workers=2 steps=null dashboard=false"
    stages = "curriculum={stages: [{length: 2}, {length: 3}], threshold: [2, 4]}"
    out = tmp_path / "run"
    run = command("train", *words.split(), stages, "metrics_seconds=0.3", "--out", out)

    def last():
        return ((out.exists() and lines(out)) or [{}])[-1]

    run.until(lambda: last().get("stage") == 1 and last()["seconds"] > 3 and last()["workers"] == 2)
    since = len(lines(out))
    for title, count in (("Worker", "worker_restarts"), ("ParameterServer", "server_restarts")):
        run.actors(title)[0].kill()
        run.until(lambda count=count: last()[count] and last()["workers"] == 2)
        now = last()["seconds"]
        run.until(lambda now=now: last()["seconds"] > now + 2 and "info/length" in last())
    workers = [actor.pid for actor in run.actors("Worker")]
    run.until(lambda: all((tmp_path / f"paid-{pid}").exists() for pid in workers))
    run.process.terminate()
    run.wait()
    later = lines(out)[since:]
    assert {line["stage"] for line in later} == {1}
    assert {line["info/length"] for line in later if "info/length" in line} == {3}
    assert summary(out)["stage"] == newest(out).snapshot.counters.stage == 1
    assert "--allow-import" in run.stderr
