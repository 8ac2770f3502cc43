"""Behaviour cloning and AIRL, and a new agent on AIRL's reward."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.agents.airl import Reservoir
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.models.flat import Flat
from a3c.models.network import Network
from a3c.runs.demos import DemosFile
from benchmarks import imitation
from tests import toys
from tests.helpers import lines, newest
from tests.test_docs import blocks


class Leave(gym.Env):
    """Shows the time. Action 1 ends the episode; else a limit does, after 12 steps."""

    observation_space = spaces.Box(0, 12, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, pay=0.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.t]), self.pay * self.t, action == 1, self.t == 12, {}


@pytest.fixture
def shown(tmp_path):
    """Write the episodes of a function, as a user would; return the settings to imitate them."""

    def write(make, expert, episodes=50):
        env, rows = make(), []
        for seed in range(episodes):
            (observation, info), over = env.reset(seed=seed), False
            while not over:
                action, mask = expert(env), info.get("action_mask")
                after, _, terminated, truncated, info = env.step(action)
                rows.append((observation, action, terminated, truncated, mask))
                observation, over = after, terminated or truncated
        names = "observations", "actions", "terminated", "truncated", "action_masks"
        columns = zip(names, zip(*rows, strict=True), strict=True)
        np.savez(tmp_path / "d.npz", **{k: v for k, v in columns if v[0] is not None})
        return {"env": make, "demos": tmp_path / "d.npz"}

    return write


def leaving_after(length):
    return lambda env: int(env.t + 1 == length)


def test_cloning_gives_the_frequencies_of_the_actions_and_never_plays(train, tmp_path):
    actions = [0] * 7 + [1] * 3 + [0] * 2 + [1] * 8
    np.savez(tmp_path / "d.npz", observations=[0] * 10 + [1] * 10, actions=actions)
    worn = {"env": toys.Faulty, "env_args": {"fault": "raise", "at": 6}}  # trying it takes 5
    network = a3c.load(train(**worn, algo="bc", demos=tmp_path / "d", steps=50_000)).model
    odds = np.exp(network.outputs([np.float32([[0], [1]])], None)[0])
    assert odds[:, 1] / odds.sum(1) == pytest.approx([0.3, 0.8], abs=0.02)


EXPERTS = {
    "images": (toys.Spot, lambda env: env.side, 1),
    "masks": (toys.Masked, lambda env: np.flatnonzero(env.mask)[-1], None),
    "reals": (toys.Target, lambda env: 15 + 4 * env.x, -25),
    "memory": (toys.Recall, lambda env: env.cue if env.t == 2 else 0, 1),
}


@pytest.mark.parametrize(
    ("algo", "kind", "steps"),
    [
        ("bc", "images", 600),
        ("bc", "masks", 15_000),
        ("bc", "reals", 15_000),
        ("bc", "memory", 10_000),
        ("airl", "masks", 6_000),
        pytest.param("airl", "reals", 20_000, marks=pytest.mark.slow),
    ],
)
def test_it_imitates_in_any_spaces(train, shown, algo, kind, steps):
    env, expert, least = EXPERTS[kind]
    memory = {"model.memory": "lstm"} if kind == "memory" else {}
    run = train(**shown(env, expert), algo=algo, steps=steps, **memory)
    if least is None:
        assert [a3c.load(run).act(0, np.arange(5) <= top) for top in range(5)] == [0, 1, 2, 3, 4]
    else:
        assert a3c.evaluate(run, env=env).return_mean >= least


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_airl_on_images_comes_to_be_sure_of_the_experts_choice(train, shown, seed):
    """A policy that has hardly learned may still be right when greedy, so this one samples."""
    env, expert, _ = EXPERTS["images"]
    run = train(**shown(env, expert), algo="airl", steps=12_000, seed=seed)
    assert a3c.evaluate(run, env=env, episodes=100, sample=True).return_mean >= 0.9


@pytest.mark.parametrize("length", [1, pytest.param(5, marks=pytest.mark.slow), 13])
def test_airl_and_its_saved_reward_end_an_episode_when_the_expert_does(train, shown, length):
    steps = 50_000 if length == 5 else 10_000
    run = train(**shown(Leave, leaving_after(length)), algo="airl", steps=steps)
    misleading = {"pay": 1 if length < 13 else -1}
    new = train(env=Leave, env_args=misleading, reward={"from_run": run}, steps=steps)
    for each in (run, new):
        assert a3c.evaluate(each, env=Leave, episodes=1).lengths == [min(length, 12)]
        assert each.summary["best"] is None


class Lever(Leave):
    """Ends when the first of four real actions is positive."""

    action_space = spaces.Box(-1, 1, (4,))

    def step(self, action):
        return super().step(int(action[0] > 0))


@pytest.mark.slow
@pytest.mark.parametrize("length", [1, 13])
def test_the_density_of_real_actions_is_no_wage_for_going_on(train, shown, length):
    settings = shown(Lever, lambda env: [leaving_after(length)(env) - 0.5, 0, 0, 0])
    run = train(**settings, algo="airl", steps=30_000)
    new = train(env=Lever, reward={"from_run": run}, steps=15_000)
    assert a3c.evaluate(new, env=Lever, episodes=1).lengths == [min(length, 12)]


@pytest.mark.parametrize("algo", ["bc", "airl", "a3c"])
def test_a_corrupted_reward_gives_the_very_same_run(train, shown, algo):
    settings = shown(Leave, leaving_after(5)) | {"algo": algo}
    if algo == "a3c":
        settings = {"env": Leave, "reward.from_run": train(**settings | {"algo": "airl"})}
    runs = [train(**settings, env_args={"pay": pay}, checkpoint_seconds=0.01) for pay in (1, -1e6)]
    one, other = (newest(run).snapshot for run in runs)
    assert one.counters.updates == other.counters.updates > 2
    np.testing.assert_equal(one.weights, other.weights)
    np.testing.assert_equal((one.statistics, one.optimizer), (other.statistics, other.optimizer))
    assert not any(run.summary["best"] or "eval_return_mean" in lines(run)[-1] for run in runs)
    assert algo == "bc" or runs[0].summary["return_mean"] > 0 > runs[1].summary["return_mean"]


def test_the_rewards_written_gradient_is_autograds():
    action = spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(-2, 2, (2,))])
    config = Config(env="", algo="airl", demos="d.npz")
    network, rng = Network(spaces.Box(-1, 1, (3,)), action, config), np.random.default_rng(0)
    flat, reward = Flat(network), network.reward
    flat.weights += rng.normal(0, 0.1, flat.weights.shape)
    seen, reals = (rng.normal(size=shape).astype(np.float32) for shape in ((10, 3), (5, 2)))
    choices, at = rng.integers([2, 3], size=(5, 2)), rng.normal(size=17)
    reward.traced([seen], Action(choices, reals))[2](at[:5], at[5:15], at[15:])
    written = flat.gradient.copy()

    flat.gradient.fill(0)
    features = reward.encoder.differentiable([torch.from_numpy(seen)])
    taken = np.hstack([np.eye(2)[choices[:, 0]], np.eye(3)[choices[:, 1]], 4 * reals.clip(-1, 1)])
    g = reward.head(reward.hidden(torch.cat([features[:5], torch.tensor(taken).float()], 1)).relu())
    outputs = torch.cat([g[:, 0], reward.potential(features)[:, 0], 10 * reward.constants])
    outputs.backward(torch.tensor(at))
    np.testing.assert_allclose(written, flat.gradient, atol=1e-4)


def test_the_reservoir_is_even_over_all_that_was_played(monkeypatch):
    monkeypatch.setattr("a3c.agents.airl.KEPT_STEPS", 2000)
    past = Reservoir(np.random.default_rng(0))
    for rows in np.arange(40_000).reshape(-1, 100):
        past.add([rows])
    shares = np.bincount(past.sample(20_000)[0] // 10_000) / 20_000
    assert shares == pytest.approx([0.25] * 4, abs=0.04)


def test_a_run_resumes_from_its_own_copies(train, shown, tmp_path):
    settings = shown(Leave, leaving_after(5))
    airl = train(**settings, algo="airl")
    new = train(env=Leave, reward={"from_run": airl})
    settings["demos"].unlink()
    assert train(out=airl, resume=True, env=Leave, steps=2000).summary["resumed_from_step"]
    with pytest.raises(a3c.UsageError, match="no such file"):
        train(out=airl, resume=True, env=Leave, steps=3000, demos=tmp_path / "other.npz")
    shutil.rmtree(airl)
    assert train(out=new, resume=True, env=Leave, steps=2000).summary["resumed_from_step"]


def test_a_cloned_policy_starts_airl_and_that_starts_a3c(train, shown):
    settings = shown(Leave, leaving_after(5))
    cloned = train(**settings, algo="bc", steps=30_000)
    airl = train(**settings, algo="airl", init_from=cloned, steps=1)
    tuned = train(env=Leave, init_from=airl, steps=1, lr=0)
    assert a3c.evaluate(tuned, env=Leave, episodes=1).lengths == [5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "airl", "demos": None}, "needs demos=FILE.npz"),
        ({"algo": "a3c"}, "no use for demos, which is for bc, airl, maxent-irl"),
        ({"algo": "airl", "stop_return": 1}, "never looks at the reward.*stop_return"),
        ({"algo": "bc", "evaluation.episodes": 5}, "no use for evaluation.episodes"),
        ({"algo": "bc", "gamma": 0.9}, "no use for gamma"),
        ({"algo": "bc", "entropy": 0.1}, "no use for entropy"),
        ({"algo": "airl", "reward.goal": "a:b"}, "no use for reward"),
        ({"algo": "maxent-irl", "lr": 0.1}, "no use for lr"),
        ({"algo": "bc", "env": "CartPole-v1"}, r"demos=.*d.npz: 'observations' has shape"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(train, shown, tmp_path, settings, message):
    with pytest.raises(a3c.UsageError, match=message):
        train(**shown(Leave, leaving_after(2)) | settings)
    assert not (tmp_path / "run1").exists()


def test_a_reward_is_refused_where_it_was_not_learned(train, shown):
    settings = shown(toys.Recall, lambda env: env.cue)
    cloned, airl = (train(**settings, algo=algo, steps=1) for algo in ("bc", "airl"))
    with pytest.raises(a3c.UsageError, match=r"reward\.from_run=.*algo=bc learns no reward"):
        train(env=toys.Recall, reward={"from_run": cloned})
    for env in ("CartPole-v1", lambda: toys.AnySpaces(spaces.Discrete(2), spaces.Discrete(2))):
        with pytest.raises(a3c.UsageError, match=r"reward\.from_run=.*space"):
            train(env=env, reward={"from_run": airl})
    with pytest.raises(a3c.UsageError, match="not in Discrete"):
        a3c.load_reward(airl)(0, 2)


def test_a_preset_and_a_stored_config_serve_imitation(train, tmp_path):
    a3c.record(expert := train("cartpole", steps=100), tmp_path / "d.npz", episodes=1)
    for config in ("cartpole", f"{expert.path}/config.yaml"):
        run = train(config, algo="bc", demos=tmp_path / "d.npz", steps=1)
        assert train(f"{run.path}/config.yaml", algo="airl", steps=1).config.stop_return is None


def test_the_manuals_own_file_is_cloned_and_its_reward_queried(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writing, querying = blocks("imitation.md", "python")
    exec(writing, {})
    cloned = train(env="CartPole-v1", algo="bc", demos="mine.npz", steps=20_000)
    assert a3c.evaluate(cloned, episodes=3).return_mean >= 475
    train(env="CartPole-v1", algo="airl", demos="mine.npz", out="runs/airl")
    exec(querying, {})


@pytest.mark.slow
def test_workers_imitate_with_no_file_to_read(train, shown, monkeypatch):
    settings = shown(Leave, leaving_after(13))
    monkeypatch.setattr(DemosFile, "keep", lambda _: settings["demos"].unlink())
    run = train(**settings, algo="airl", workers=2, steps=20_000, dashboard=False)
    new = train(env=Leave, reward={"from_run": run}, workers=1, steps=10_000, dashboard=False)
    for each in (run, new):
        assert a3c.evaluate(each, env=Leave, episodes=1).lengths == [12]


@pytest.mark.slow
@pytest.mark.parametrize("task", imitation.TASKS)
def test_one_set_of_defaults_survives_finishes_and_falls(train, tmp_path, monkeypatch, task):
    monkeypatch.setattr(imitation, "SEEDS", [0])
    monkeypatch.setattr(imitation, "AIRL_STEPS", 150_000)

    def repeatable(stop_return=None, **settings):
        """Evaluations go by the clock, so an expert that they stop differs from run to run."""
        expert = {"steps": 100_000, "evaluation.episodes": 0} if stop_return else {}
        return train(**settings | expert)

    for name, returns, met in imitation.neural(task, repeatable, tmp_path / "d.npz"):
        assert met, (name, returns)
