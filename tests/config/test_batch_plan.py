import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

import a3c
from a3c.config import reading
from a3c.config.batch_plan import MAX_POLICY_LAG, BatchPlanner
from a3c.config.defaults import Measured
from a3c.runtime.replanning import create_replan
from a3c.sweeps.directory import SweepDirectory

FAST = Measured(
    "discrete",
    step_seconds=5e-5,
    slowest_call_seconds=0,
    inference_call_seconds=2e-5,
    inference_sample_seconds=1e-6,
    update_seconds=2e-4,
)
SLOW = dataclasses.replace(FAST, step_seconds=0.01)
WAITING = dataclasses.replace(SLOW, wait_seconds=0.01, cpu_seconds=1e-4)


def create_planner(source=None, measured=FAST, **settings):
    settings = reading.overlaid(reading.read(source or {"env": "any"}), reading.nest(settings))
    return BatchPlanner(reading.validate(settings), measured)


def count_update_samples(config):
    gradient_count = config.gradients_per_update or config.workers
    return gradient_count * config.count_thread_envs() * config.rollout


@pytest.mark.parametrize("algo", ["a3c", "dqn", "garic", "async-q", "reinforce"])
@pytest.mark.parametrize("kind", ["discrete", "atari"])
def test_update_has_the_same_samples_and_lr_at_16_workers_as_at_2(algo, kind):
    planner = create_planner(measured=dataclasses.replace(FAST, kind=kind), algo=algo)
    few, many = planner.create_plan(2), planner.create_plan(16)
    assert (few.gradients_per_update, few.refresh_weights, many.refresh_weights) == (1, False, True)
    assert count_update_samples(many) == count_update_samples(few)
    assert many.lr == few.lr


def test_synchronous_round_has_the_same_samples_at_16_workers_as_at_2():
    few, many = map(create_planner(algo="a2c").create_plan, (2, 16))
    assert count_update_samples(many) == count_update_samples(few)


@given(
    worker_count=st.integers(1, 4096),
    measured=st.sampled_from([FAST, SLOW, WAITING]),
    envs_per_worker=st.none() | st.integers(1, 300),
    steps=st.none() | st.integers(1, 10**10),
)
def test_plan_is_valid_and_bounds_the_policy_lag(worker_count, measured, envs_per_worker, steps):
    planner = create_planner(measured=measured, envs_per_worker=envs_per_worker, steps=steps)
    config = planner.create_plan(worker_count)
    assert reading.validate(config.in_force()).envs_per_worker == config.envs_per_worker
    assert envs_per_worker in (None, config.envs_per_worker)
    assert worker_count * config.rollout_threads <= MAX_POLICY_LAG * config.gradients_per_update


@pytest.mark.parametrize(("worker_count", "expected_count"), [(2, 1), (8, 1), (16, 2), (64, 8)])
def test_one_explicit_environment_keeps_the_batch_as_small_as_the_policy_lag_allows(
    worker_count, expected_count
):
    config = create_planner(envs_per_worker=1).create_plan(worker_count)
    assert config.gradients_per_update == expected_count


def test_explicit_settings_win_and_are_not_recorded_as_planned():
    explicit = {"envs_per_worker": 3, "gradients_per_update": 5, "lr": 0.25}
    config = create_planner(**explicit).create_plan(16)
    assert {key: getattr(config, key) for key in explicit} == explicit
    assert not explicit.keys() & config.planned.keys()


def test_paper_preset_applies_each_gradient_alone():
    config = create_planner("a3c-paper").create_plan(16)
    assert (config.gradients_per_update, config.refresh_weights) == (1, False)


def test_stored_configuration_is_planned_again_except_for_edited_values():
    stored = create_planner().create_plan(2).in_force() | {"lr": 0.125}
    config = create_planner(stored, workers=16).create_plan(16)
    assert (config.envs_per_worker, config.gradients_per_update, config.lr) == (1, 8, 0.125)
    assert (
        create_planner(stored, workers=16, envs_per_worker=8).create_plan(16).envs_per_worker == 8
    )


def test_stored_configuration_may_be_edited_into_a_synchronous_one():
    stored = create_planner().create_plan(4).in_force() | {"algo": "a2c"}
    config = create_planner(stored).create_plan(4)
    assert not reading.validate(config.in_force()).refresh_weights


@pytest.mark.parametrize(
    ("source", "settings", "expected_shape"),
    [
        ("cartpole", {}, (32, 1)),
        ("cartpole", {"envs_per_worker": 8}, (8, 1)),
        ("a3c-paper", {"algo": "a2c"}, (1, 1)),
    ],
)
def test_preset_accepts_overrides(source, settings, expected_shape):
    config = create_planner(source, **settings).create_plan(2)
    assert (config.envs_per_worker, config.gradients_per_update) == expected_shape


def test_preset_batch_carries_over_to_rllib():
    assert create_planner("cartpole", algo="ppo").config.envs_per_worker == 32


def test_short_run_of_a_waiting_simulator_has_enough_updates():
    config = create_planner(measured=WAITING, steps=2000).create_plan(2)
    assert 2000 / count_update_samples(config) >= 250


def test_long_dqn_run_keeps_its_replay_ratio():
    few, many = map(create_planner(algo="dqn", steps=10**8).create_plan, (2, 4))
    assert (many.envs_per_update, many.lr) == (few.envs_per_update, few.lr)


def test_explicit_batch_keeps_the_default_lr():
    few, many = map(create_planner(envs_per_worker=32, gradients_per_update=1).create_plan, (2, 16))
    assert (many.envs_per_update, many.lr) == (32, few.lr)


def test_replan_keeps_the_lr_of_a_long_run_and_enables_refreshing():
    planner = create_planner(steps=10**8)
    assert (
        create_replan(planner, planner.create_plan(16), 15).config.lr == planner.create_plan(15).lr
    )
    planner = create_planner(envs_per_worker=8)
    assert create_replan(planner, planner.create_plan(2), 64).config.refresh_weights


def test_sweep_winner_keeps_its_batch_at_16_workers(train, tmp_path):
    run = train(env="CartPole-v1", envs_per_worker=32, lr=0.002)
    path = SweepDirectory(str(tmp_path / "sweep")).write_best(str(run.path), {"envs_per_worker"})
    for worker_count in (0, 16):
        config = create_planner(path, workers=worker_count).create_plan(worker_count)
        assert (count_update_samples(config), config.lr) == (32 * 8, 0.002)


def test_waiting_simulator_gets_threads_unless_the_run_is_repeatable():
    config = create_planner(measured=WAITING).create_plan(2)
    assert config.rollout_threads > 1 and config.envs_per_worker >= 16
    assert count_update_samples(config) == pytest.approx(64, rel=0.25)
    assert create_planner(measured=WAITING, algo="a2c").create_plan(2).rollout_threads == 1


def test_environments_are_limited_by_memory():
    planner = dataclasses.replace(create_planner(measured=WAITING), max_env_count=3)
    assert planner.create_plan(2).envs_per_worker == 3


def test_automatic_workers_are_fewer_only_if_more_cannot_help():
    assert create_planner(measured=SLOW).choose_worker_count(16) == (16, None)
    vectorized = dataclasses.replace(FAST, is_vectorized=True)
    for measured, cause in (vectorized, "so fast"), (WAITING, "waits"):
        count, reason = create_planner(measured=measured).choose_worker_count(64)
        assert 2 <= count <= 16 and cause in reason


@pytest.mark.parametrize(
    ("algo", "counts", "restarts", "expected_shape"),
    [
        ("a3c", (2, 16), True, (1, 8)),
        ("a3c", (16, 2), True, (8, 1)),
        ("a3c", (2, 3), False, (8, 1)),
        ("a3c", (16, 15), False, (1, 8)),
        ("a3c", (16, 128), False, (1, 16)),
        ("dqn", (16, 2), False, (1, 8)),
    ],
)
def test_workers_restart_only_for_a_large_change(algo, counts, restarts, expected_shape):
    planner = create_planner(algo=algo)
    config, is_restarted = create_replan(planner, planner.create_plan(counts[0]), counts[1])
    assert (config.envs_per_worker, config.gradients_per_update) == expected_shape
    assert is_restarted == restarts
    assert config.planned["envs_per_worker"] == config.envs_per_worker


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "a2c", "gradients_per_update": 4}, "do not apply"),
        ({"rollout_threads": 2, "workers": 0}, "cannot be combined"),
        ({"rollout_threads": 2, "isolate_envs": False}, "cannot be combined"),
        ({"rollout_threads": 2, "envs_per_worker": 3}, "not a multiple"),
    ],
)
def test_contradictory_settings_are_refused(settings, message):
    with pytest.raises(a3c.UsageError, match=message):
        create_planner(**settings)
