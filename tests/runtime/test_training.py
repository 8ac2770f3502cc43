"""The learner's rules, with `workers=0`."""

import datetime
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import a3c
from tests import toys
from tests.helpers import contents, lines, newest, summary


def test_solved_means_that_the_saved_policy_meets_the_target(train):
    run = train("cartpole", steps=500_000)
    assert run.summary["status"] == "solved"
    assert a3c.evaluate(run, episodes=30).return_mean >= 475


def test_a_training_score_alone_does_not_solve(train):
    class EasierInTraining(toys.Counter):
        def __init__(self, env_index):
            super().__init__(length=10 if env_index else 5)

    run = train(env=EasierInTraining, stop_return=8)
    assert (run.summary["return_mean"], run.summary["status"]) == (10, "finished")


def test_resume_restores_counters_optimiser_statistics_and_schedule(train):
    shape = {"envs_per_worker": 8, "rollout": 16, "lr": 1e-3, "metrics_seconds": 1e-3}
    first = train(env="Pendulum-v1", steps=12_800, **shape)
    before = newest(first).snapshot
    second = train(out=first, resume=True, steps=12_928)
    after = newest(second).snapshot
    assert second.summary["resumed_from_step"] == 12_800
    assert after.counters.updates == before.counters.updates + 1
    assert after.counters.recent_returns == before.counters.recent_returns
    assert after.statistics["numbers"].samples == before.statistics["numbers"].samples + 128
    assert (after.optimizer["square"] >= 0.98 * before.optimizer["square"]).all()
    assert lines(second)[-1]["lr"] == pytest.approx(1e-3 * 128 / 12_928)
    assert second.summary["train_seconds"] > first.summary["train_seconds"]


def test_resume_starts_an_empty_folder_and_leaves_a_complete_run_alone(train):
    run = train(env="CartPole-v1", resume=True)
    before = contents(run)
    assert train(env="CartPole-v1", out=run, resume=True).summary == run.summary
    with pytest.raises(a3c.UsageError, match="--resume"):
        train(env="CartPole-v1", out=run)
    for change in ({"env": "CartPole-v0"}, {"algo": "a2c"}, {"model.hidden": [8]}):
        with pytest.raises(a3c.UsageError, match=next(iter(change))):
            train(out=run, resume=True, steps=9000, **change)
    assert contents(run) == before
    assert train(out=run, resume=True, steps=2000, rollout=3).config.rollout == 3


def test_resume_drops_metrics_of_training_that_was_lost(train):
    run = train(env="CartPole-v1")
    with Path(run, "metrics.jsonl").open("a") as file:
        file.write('{"steps": 99999}\n{"steps": 1')
    train(out=run, resume=True, steps=2000)
    steps = [line["steps"] for line in lines(run)]
    assert steps == sorted(steps)
    assert len(steps) == len(Path(run, "metrics.jsonl").read_text().splitlines())


def test_a_callback_sees_every_line_and_can_stop_the_run(train):
    seen = []

    def callback(line):
        seen.append(line)
        return len(seen) == 3 or len(seen)  # a number, as from `file.write`, is no yes

    run = train(env="CartPole-v1", steps=None, metrics_seconds=0.01, callback=callback)
    assert (run.summary["reason"], seen) == ("callback", lines(run))


@pytest.mark.parametrize(
    ("act", "raised", "status"),
    [
        (lambda _: 1 / 0, ZeroDivisionError, "failed"),
        (lambda _: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt, "interrupted"),
        (lambda _: os.kill(os.getpid(), signal.SIGTERM), SystemExit, "interrupted"),
    ],
)
def test_however_a_run_ends_it_is_saved(train, tmp_path, act, raised, status):
    out, handler = tmp_path / "run", signal.getsignal(signal.SIGTERM)
    with pytest.raises(raised):
        train(env="CartPole-v1", steps=None, metrics_seconds=0.01, callback=act, out=out)
    assert summary(out)["status"] == status
    assert newest(out).snapshot.counters.steps == lines(out)[-1]["steps"] > 0
    assert signal.getsignal(signal.SIGTERM) == handler


def test_max_seconds_ends_a_run(train):
    assert train(env="CartPole-v1", steps=None, max_seconds=0.2).summary["reason"] == "max_seconds"


def test_a_stream_of_bad_gradients_ends_the_run_with_finite_weights(train, tmp_path):
    class Poisoned(torch.nn.Linear):
        def __init__(self, space):
            super().__init__(4, 4)
            self.weight.register_hook(lambda gradient: gradient * np.nan)

    with pytest.raises(a3c.TrainingError, match="not finite"):
        train(env="CartPole-v1", steps=None, model={"encoder": Poisoned}, out=tmp_path / "run")
    assert summary(tmp_path / "run")["status"] == "failed"
    assert np.isfinite(newest(tmp_path / "run").snapshot.weights).all()


def test_a_warm_start_takes_weights_statistics_and_model_but_counts_anew(train):
    first = train(env="Pendulum-v1", steps=5000, model={"hidden": [16]})
    second = train(env="Pendulum-v1", env_args={"g": 5}, init_from=first, lr=0, steps=1)
    before, after = newest(first).snapshot, newest(second).snapshot
    np.testing.assert_array_equal(before.weights, after.weights)
    assert after.statistics["numbers"].samples > before.statistics["numbers"].samples
    assert after.counters.steps < 100
    with pytest.raises(a3c.UsageError, match=r"init_from.*observation space"):
        train(env="Acrobot-v1", init_from=first.path)


def test_a_run_on_python_objects_needs_them_again(train):
    run = train(env=toys.Counter)
    with pytest.raises(a3c.UsageError, match="--env"):
        a3c.evaluate(run)
    assert a3c.evaluate(run, env="tests.toys:Counter").return_mean == 5


def test_a_refused_start_leaves_no_folder(train, tmp_path):
    with pytest.raises(a3c.UsageError, match=r"env_args.graviti. Did you mean 'gravity'"):
        train(env=lambda gravity=1: toys.Counter(), env_args={"graviti": 1})
    with pytest.raises(a3c.EnvError, match="ZeroDivisionError"):
        train(env=lambda: 1 / 0)
    assert not list(tmp_path.iterdir())


def test_env_args_come_back_exactly_for_evaluation_and_resume(train):
    seen = []

    def maker(**args):
        seen.append(args)
        return toys.Counter()

    args = {"pair": (1, [2.5, np.inf]), "day": datetime.date(2024, 1, 1), "by": {1: Path("a")}}
    run = train(env=maker, env_args=args | {"grid": np.eye(1, dtype=np.int8)})
    seen.clear()
    a3c.evaluate(run, env=maker)
    train(env=maker, out=run, resume=True, steps=2000)
    train(Path(run, "config.yaml"), env=maker)
    assert {each.pop("grid").dtype.name for each in seen} == {"int8"}
    assert seen == [args] * len(seen)
    with pytest.raises(a3c.UsageError, match="keeps its environment"):
        train(env=toys.Counter, out=run, resume=True, steps=3000)


def test_an_object_among_the_env_args_is_asked_for_again(train):
    run = train(env=lambda thing: toys.Counter(), env_args={"thing": object()})
    with pytest.raises(a3c.UsageError, match=r"env_args\.thing was a Python object"):
        a3c.evaluate(run, env=lambda thing=None: toys.Counter())
    assert a3c.evaluate(run, env=lambda thing: toys.Counter(), env_args={"thing": 1}).episodes


def test_a_resume_stores_its_settings_before_it_trains(train):
    run, stored = train(env="CartPole-v1"), []
    look = lambda _: stored.append(newest(run).config.steps) or True  # noqa: E731
    train(out=run, resume=True, steps=10**7, metrics_seconds=0.01, callback=look)
    assert stored[0] == 10**7


@pytest.mark.parametrize("resume", [False, True])
def test_files_that_are_no_run_are_never_overwritten(train, tmp_path, resume):
    (tmp_path / "config.yaml").write_text("env: CartPole-v1  # mine")
    before = contents(tmp_path)
    with pytest.raises(a3c.UsageError, match="but no run"):
        train(tmp_path / "config.yaml", out=tmp_path, resume=resume)
    assert contents(tmp_path) == before


def test_an_early_best_gives_way_to_much_later_training_that_was_not_ranked(train):
    run = train(env="CartPole-v1")
    later = train(out=run, resume=True, steps=5000, evaluation={"episodes": 0})
    assert (a3c.load(run).steps, later.summary["best"]) == (later.summary["steps"], None)


def test_the_last_checkpoint_is_ranked_though_an_episode_is_slow(train, monkeypatch):
    monkeypatch.setattr("a3c.runtime.ranking.LEAST_SECONDS", 0.01)
    run = train(env=lambda env_index: toys.Counter() if env_index else toys.Sleepy(0.02))
    assert run.summary["best"]["steps"] == run.summary["steps"]


def test_ctrl_c_in_the_last_ranking_leaves_the_ranking_to_a_resume(train, tmp_path):
    resets = []

    class Interrupting(toys.Counter):
        def __init__(self, env_index):
            super().__init__(length=5 if env_index else 100_000)
            self.index = env_index

        def reset(self, **options):
            resets.append(self.index)
            if self.index == 0 and resets.count(0) == 2:
                os.kill(os.getpid(), signal.SIGINT)
            return super().reset(**options)

    with pytest.raises(KeyboardInterrupt):
        train(env=Interrupting, out=tmp_path / "run")
    assert summary(tmp_path / "run")["status"] == "interrupted"
    again = train(env=Interrupting, out=tmp_path / "run", resume=True, evaluation={"episodes": 1})
    assert again.summary["best"]["steps"] == again.summary["steps"]


def test_a_solved_run_whose_best_is_damaged_trains_again(train):
    run = train(env=toys.Counter, stop_return=5)
    for path in Path(run).glob(f"checkpoints/*-step-{run.summary['best']['steps']}/policy*"):
        path.write_bytes(b"")
    again = train(env=toys.Counter, out=run, resume=True)
    assert again.summary["status"] == "solved"
    assert a3c.load(Path(run, again.summary["best"]["checkpoint"])).steps > 0
