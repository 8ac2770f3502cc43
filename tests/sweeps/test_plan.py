"""Everything about a sweep that needs no Ray."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import a3c
from a3c.config import reading
from a3c.reports import groups, records
from a3c.sweeps.directory import RANKING, SweepDirectory
from a3c.sweeps.plan import plan
from a3c.sweeps.ranking import rank
from a3c.sweeps.stopping import Judge, Milestones
from tests.reports.made import make_run
from tests.toys import Counter, Masked

LAKE = {"env": "FrozenLake-v1", "env_args": {"desc": ["SF", "FG"]}}


def planned(words, config=None):
    config = config or {"env": "CartPole-v1"}
    return plan(config, reading.merge(config, reading.parse_overrides(shlex.split(words))))


def varied(words, config=None):
    return [each.varied for each in planned(words, config).candidates]


@pytest.mark.parametrize(
    "text", ["1e-3,0.5", "0.001, .5,", "[1e-3, 0.5]", "['1e-3', 0.5, 0.50]", "grid(1e-3, 0.5)"]
)
def test_a_grid_is_the_same_however_it_is_typed(text):
    assert varied(shlex.quote(f"lr={text}")) == [{"lr": 0.001}, {"lr": 0.5}]


def test_grids_multiply_and_seeds_are_no_candidates():
    whole = planned("algo=a3c,a2c model.hidden=[[8],[8,8]] seed=range(3)")
    assert (len(whole.candidates), whole.seeds) == (4, [0, 1, 2])
    assert whole.candidates[3].label == "algo=a2c model.hidden=[8, 8]"


def test_a_list_that_is_one_value_stays_one():
    assert varied("model.hidden=[8,8] seed=0,1") == [{}]
    assert planned("seed=0,1", LAKE).candidates[0].config.env_args == LAKE["env_args"]
    both = varied("env_args.is_slippery=grid(true,false)", LAKE)
    assert both == [{"env_args.is_slippery": True}, {"env_args.is_slippery": False}]


@pytest.mark.parametrize("preset", reading.presets())
def test_every_preset_can_be_swept_as_it_is(preset):
    (only,) = planned("seed=0,1", reading.read(preset)).candidates
    assert only.config == reading.validate(reading.read(preset) | {"seed": 0})


def test_a_setting_varies_only_for_the_methods_that_have_it():
    assert varied("algo=a3c,reinforce baseline=true,false") == [
        {"algo": "a3c"},
        {"algo": "reinforce", "baseline": True},
        {"algo": "reinforce", "baseline": False},
    ]


@given(st.floats(1e-6, 1), st.floats(1.001, 9), st.sampled_from(["uniform", "loguniform"]))
def test_draws_are_in_range_and_more_samples_keep_the_earlier_ones(low, factor, form):
    words = f"lr={form}({low},{low * factor}) rollout=randint(2,4) algo=choice(a3c,a2c)"
    few, more = varied(f"{words} samples=2"), varied(f"{words} samples=4")
    assert more[: len(few)] == few != varied(f"{words} samples=2 search_seed=1")
    assert all(low <= each["lr"] <= low * factor and each["rollout"] in (2, 3) for each in more)


def test_loguniform_is_even_in_the_exponent():
    rates = [each["lr"] for each in varied("lr=loguniform(1e-6,1) samples=200")]
    assert 80 < sum(rate < 1e-3 for rate in rates) < 120


def test_tunes_own_spaces_are_understood():
    from ray import tune

    space = {"lr": tune.uniform(0.1, 0.2), "rollout": tune.grid_search([4, 8]), "samples": 3}
    first, again = (plan({}, {"env": "CartPole-v1"} | space).candidates for _ in range(2))
    assert first == again and len(first) == 6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lr=0.1", "Nothing varies"),
        ("lr=[]", "no values"),
        ("lr=0.1,fast", "lr: should be a number"),
        ("lr=0,001", "commas part the values"),
        ("lrr=1,2", "Did you mean 'lr'"),
        ("lr=1,2 early_stopping=true", "Did you mean 'early_stop'"),
        ("lr=loguniform(0,1)", "0 < low < high"),
        ("lr=uniform(2,1)", "low < high"),
        ("lr=log_uniform(1,2)", "Did you mean 'loguniform'"),
        ("lr=uniform(1", "not closed"),
        ("rollout=randint(1.5,3)", "whole numbers"),
        ("seed=randint(0,9)", "same seeds"),
        ("seed=0,-1", "seed: should be greater"),
        ("lr=1,2 samples=5", "samples needs"),
        ("lr=often seed=0,1 samples=5", "lr: should be a number"),
        ("lr=1,2 mode=best", "mode: should be"),
        ("lr=1,2 early_stop=true steps=null", "early_stop needs"),
        ("seed=range(1e18)", "limit of 10,000"),
        ("env=CartPole-v1,Nowhere-v0", "Unknown environment"),
        ("env_args.sutton_barto_reward=[true,false]", "one value or several"),
        ("env_args.sutton_barto_reward=true,false", "one value or several"),
        ("algo=sarsa table.bins=[4,8]", "one value or several"),
        ("algo=sarsa entropy=0,1", "no use for entropy"),
        ("algo=a3c,ppo shards=2", "cannot do shards"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, words, message):
    settings = {"env": "CartPole-v1"} | reading.parse_overrides(words.split())
    with pytest.raises(a3c.UsageError, match=message):
        a3c.sweep(out=tmp_path / "sweep", **settings)
    assert not list(tmp_path.iterdir())


def test_objects_that_a_run_cannot_tell_apart_are_refused_and_not_merged():
    for settings in (
        {"env": [lambda: Counter(3), lambda: Counter(4)]},
        {"env": Counter, "env_args": {"length": {"grid_search": [object(), object()]}}},
    ):
        with pytest.raises(a3c.UsageError, match="Several Python objects"):
            plan({}, settings)
    assert len(plan({}, {"env": [Counter, Masked, Counter]}).candidates) == 2


def test_a_sweep_can_be_widened_but_never_mixed_with_another(tmp_path):
    folder = SweepDirectory(str(tmp_path / "sweep"))

    def paths(words):
        return {(t.candidate.config.lr, t.seed): t.path for t in folder.enter(planned(words))}

    first = paths("lr=0.1,0.2")
    assert first.items() < paths("lr=0.3,2e-1,0.1 seed=1,0").items()
    for other in "lr=0.1,0.2,0.3", "lr=0.1,0.2,0.3 seed=0,1 steps=9":
        with pytest.raises(a3c.UsageError, match="other settings"):
            paths(other)
    with pytest.raises(a3c.UsageError, match="but no sweep"):
        SweepDirectory(str(tmp_path)).enter(planned("lr=1,2"))


def test_with_no_out_an_unfinished_sweep_is_found_and_a_finished_one_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def placed(words):
        return SweepDirectory.placed(None, planned(words))

    first = placed("lr=1,2")
    first.enter(planned("lr=1,2"))
    assert placed("lr=1,2").path("") == first.path("") != placed("lr=1,3").path("")
    first.write_json(RANKING, {})
    assert placed("lr=1,2").path("") != first.path("")


def ranked(tmp_path, words, endings, stopped=()):
    """`endings` holds each lr's summaries, by seed."""
    whole = planned(f"lr={list(endings)} seed=0,1 {words}".replace(", ", ","))
    trials = SweepDirectory(str(tmp_path)).enter(whole)
    for trial in trials:
        settings = trial.candidate.config.model_dump(exclude_unset=True) | {"seed": trial.seed}
        make_run(trial.path, summary=endings[settings["lr"]][trial.seed], **settings)
    return [each.settings["lr"] for each in rank(whole, trials, set(stopped))[1]]


def test_a_lucky_seed_does_not_win_nor_does_a_candidate_that_broke_off(tmp_path):
    def scores(*values):
        return [{"return_mean": x} if x else {"status": "failed"} for x in values]

    endings = {1: scores(9, -9), 2: scores(2, 3), 3: scores(50, None), 4: scores(70, 70)}
    assert ranked(tmp_path / "a", "", endings, stopped=[4]) == [2, 1, 4, 3]
    assert ranked(tmp_path / "b", "mode=min", endings) == [1, 2, 4, 3]
    with pytest.raises(a3c.UsageError, match="Did you mean 'return_mean'"):
        ranked(tmp_path / "c", "metric=return_meen", endings)


def test_with_stop_return_the_quickest_to_solve_wins(tmp_path):
    def solved(steps):
        return {"status": "solved", "steps": steps, "return_mean": steps}

    endings = {
        1: [{"steps": 5, "return_mean": 1}] * 2,
        2: [{"steps": 9, "return_mean": 2}] * 2,
        3: [solved(1), {"steps": 5}],
        4: [solved(800)] * 2,
        5: [solved(300)] * 2,
    }
    assert ranked(tmp_path, "stop_return=1", endings) == [5, 4, 3, 2, 1]


def test_a_prediction_is_ranked_by_its_error_where_that_is_known(tmp_path):
    def endings(**figures):
        return {x / 10: [{"return_mean": x} | dict.fromkeys(figures, x)] * 2 for x in (2, 1, 3)}

    assert ranked(tmp_path / "a", "algo=td0", endings(rms_error=True)) == [0.1, 0.2, 0.3]
    assert ranked(tmp_path / "b", "algo=td0", endings()) == [0.3, 0.2, 0.1]


def test_cloning_has_no_return_and_is_ranked_by_its_loss(tmp_path):
    endings = {x: [{"return_mean": None, "policy_loss": x}] * 2 for x in (2, 1, 3)}
    assert ranked(tmp_path, "algo=bc demos=d.npz", endings) == [1, 2, 3]


@pytest.mark.parametrize("words", ["stop_return=9", "metric=cost mode=min", "algo=td0"])
def test_a_report_has_the_order_of_its_sweep(tmp_path, words):
    def ending(x):
        return {"status": "solved", "steps": x, "return_mean": x, "cost": x, "rms_error": x}

    order = ranked(tmp_path, words, {x / 10: [ending(x)] * 2 for x in (2, 1, 3)})
    (rows,) = groups.by_environment(records.find(tmp_path)).values()
    assert [row.settings["lr"] for row in rows] == order == [0.1, 0.2, 0.3]


def test_the_judge_remembers_the_trials_from_before_a_kill():
    whole = planned("lr=1,2 steps=100")
    config, judge = whole.candidates[0].config, Judge(whole)

    def line(score):
        return [{"steps": 30, "seconds": 1, "return_mean": score}]

    assert not Judge(whole).stops(2, config, line(1))
    judge.recall(1, config, line(5))
    assert judge.stops(2, config, line(1)) and not judge.stops(3, config, line(4))


def test_one_unlucky_episode_does_not_stop_the_better_candidate():
    whole = planned("algo=sarsa lr=0.1,0.2 table.episodes=500")
    config, judge = whole.candidates[0].config, Judge(whole)
    judge.recall(1, config, [{"episodes": n, "return_mean": -30} for n in range(1, 500)])
    milestones = Milestones(config, [{"episodes": n, "return_mean": -15} for n in range(1, 125)])
    assert not judge.stops(2, config, milestones.stretch({"episodes": 125, "return_mean": -115}))
    assert not milestones.stretch({"episodes": 126, "return_mean": -15})
