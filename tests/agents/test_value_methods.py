from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.agents.q_learning import best_values
from a3c.models.q_network import dueling, explored
from tests import toys
from tests.agents.oracles import allowed, check_gradient, plain_pass, scramble, transitions
from tests.helpers import lines, make_workers, newest, summary

PICTURE = spaces.Box(0, 255, (3, 20, 18), np.uint8)
UNSCALED = {"normalize_observations": False, "normalize_rewards": False}
ENVS = {
    "terminated": lambda: toys.Counter(length=3),
    "truncated": lambda: toys.Counter(length=3, truncate=True),
    "masked": lambda: toys.Masked(truncate=True),
    "image": lambda: toys.AnySpaces(PICTURE, spaces.Discrete(3)),
}


def test_targets_and_dueling_have_their_known_values():
    online, target = np.array([[1.0, 2]]), np.array([[4.0, 3]])
    assert 1 + 0.9 * best_values(target, None, None) == pytest.approx(4.6)
    assert 1 + 0.9 * best_values(target, online, None) == pytest.approx(3.7)
    value, advantage = np.array([[1.0]]), np.array([[1.0, 3]])
    assert dueling(value, advantage, "mean").tolist() == [[0, 2]]
    assert dueling(value, advantage, "max").tolist() == [[-1, 1]]


def plain_q(network, arrays, form):
    outputs, value, _ = plain_pass(network, arrays, None)
    return outputs if form == "none" else value + outputs - getattr(outputs, form)()


def best(agent, reached, mask, q):
    later = plain_q(agent.target, reached, q["dueling"])
    picker = plain_q(agent.network, reached, q["dueling"]) if q.get("double") else later
    return later[allowed(picker, mask).argmax()].item()


def regression(agent, seen, action, target, q):
    value = plain_q(agent.network, seen, q["dueling"])[action]
    if q.get("loss") != "huber":
        return (value - target) ** 2 / 2
    return torch.nn.functional.huber_loss(value, torch.tensor(target, dtype=torch.float32))


def scrambled_worker(env, algo, q):
    shape = {"envs_per_worker": 3, "rollout": 7, "gamma": 0.9}
    _, worker = make_workers(env=ENVS[env], algo=algo, q=q, **shape, **UNSCALED)
    scramble(worker)
    worker.agent.use_target(worker.flat.weights)
    worker.flat.weights += np.random.default_rng(1).normal(0, 0.1, worker.flat.weights.shape)
    return worker


@pytest.mark.parametrize("env", ["masked", "image", "terminated"])
@pytest.mark.parametrize("form", ["none", "mean", "max"])
@pytest.mark.parametrize(("double", "n"), [(False, 1), (True, 3)])
def test_dqn_descends_the_written_loss(env, form, double, n):
    q = {"double": double, "dueling": form, "n_step": n, "loss": "huber" if double else None}
    worker = scrambled_worker(env, "dqn", q)
    agent = worker.agent
    worker.collect()
    batch, loss = agent.replay.sample(9, n, np.random.default_rng(0)), 0
    for i, steps in enumerate(batch.steps):
        seen, reached = ([array[k : k + 1] for array in batch.observations] for k in (i, 9 + i))
        target = sum(0.9**k * batch.rewards[i, k] for k in range(steps))
        if not batch.terminated[i]:
            mask = None if batch.mask is None else batch.mask[i]
            target += 0.9**steps * best(agent, reached, mask, q)
        loss += regression(agent, seen, batch.action[i], target, q) / 9
    check_gradient(worker, agent.learn_from(batch)["value_loss"], loss)


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize(
    ("algo", "n", "q"),
    [
        ("async-q", 1, {"dueling": "none"}),
        ("async-n-step-q", 7, {"dueling": "none"}),
        ("async-q", 2, {"dueling": "mean", "double": True, "n_step": 2}),
        ("async-sarsa", 1, {"dueling": "none", "epsilon": 0, "epsilon_steps": 0}),
    ],
)
def test_the_asynchronous_methods_descend_the_written_loss(env, algo, n, q):
    worker = scrambled_worker(env, algo, q)
    agent, rollout, loss = worker.agent, worker.collect(), 0
    reported = agent.learn(rollout, 0)["value_loss"]
    if algo == "async-sarsa":  # greedy, so the action taken next is the trained network's best
        q = q | {"double": True}
    for b in range(3):
        rows = list(transitions(rollout, b))
        for t, (seen, _, action, *_) in enumerate(rows):
            target = 0.0
            for k, (*_, step, reached, mask) in enumerate(rows[t : t + n]):  # noqa: B007
                target += 0.9**k * step.reward[b]
                if step.ended[b]:
                    break
            if not step.terminated[b]:
                target += 0.9 ** (k + 1) * best(agent, reached, mask, q)
            loss += regression(agent, seen, action, target, q) / 21
    check_gradient(worker, reported, loss)


@pytest.mark.parametrize("algo", ["async-sarsa", "q-actor-critic"])
def test_sarsa_learns_from_the_actions_that_it_goes_on_to_take(algo):
    _, worker = make_workers(env=toys.Masked, algo=algo, envs_per_worker=40, rollout=3, **UNSCALED)
    promise, told = worker.agent._promise, []
    make = promise.make
    promise.make = lambda *given: told.append(make(*given)) or told[-1]
    rollout = worker.collect()
    worker.agent.learn(rollout, 0)
    later = worker.collect()
    assert told[0].tolist() == [*rollout.choices, *later.choices[:40]]
    assert (later.choices[:40] != later.choices[40:80]).any()


def test_random_actions_are_uniform_and_come_at_the_rate_asked():
    chosen = explored(np.tile([0, 9.0, 0, 0], (40_000, 1)), 0.4, np.random.default_rng(0)).argmax(1)
    np.testing.assert_allclose(np.bincount(chosen) / 40_000, [0.1, 0.7, 0.1, 0.1], atol=0.01)


def test_each_asynchronous_worker_has_its_own_exploration_rate():
    _, *workers = make_workers(8, env=toys.Counter, algo="async-q", envs_per_worker=1)
    rates = sorted(worker.agent.last_epsilon for worker in workers)
    assert workers[0].agent.last_epsilon == pytest.approx(0.1)
    assert 0.01 <= rates[0] < 0.02 and 0.3 < rates[-1] <= 0.5
    assert min(np.diff(np.log(rates))) > 0.1


def test_all_workers_share_a_target_that_the_server_refreshes():
    server, *workers = make_workers(2, env=toys.Counter, algo="async-q", q={"target_updates": 6})
    at_refresh = server.snapshot().weights
    while server.counters.updates < 20:
        for worker in workers:
            worker.step()
            if server.counters.updates % 6 == 0:
                at_refresh = server.snapshot().weights
            assert (worker.agent._target_weights.weights == at_refresh).all()
    assert (at_refresh != server.snapshot().weights).any()


class Noise(gym.Env):
    """Nothing matters and rewards average 0, so every true value is 0."""

    observation_space = spaces.Box(-1, 1, (4,))
    action_space = spaces.Discrete(10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 4), {}

    def step(self, action):
        return self.np_random.uniform(-1, 1, 4), self.np_random.normal(), False, False, {}


@pytest.mark.parametrize("seed", range(2))
def test_double_dqn_overestimates_less(seed):
    def estimate(algo):
        settings = {"q.n_step": 1, "q.target_updates": 50, "gamma": 0.9, "optimizer": "adam"}
        server, worker = make_workers(env=Noise, algo=algo, seed=seed, **settings, **UNSCALED)
        while server.counters.steps < 8_000:
            worker.step()
        states = np.random.default_rng(0).uniform(-1, 1, (500, 4)).astype(np.float32)
        return worker.agent.network.q([states]).max(1).mean()

    single, double = estimate("dqn"), estimate("double-dqn")
    assert single > 0.5
    assert abs(double) < 0.8 * single


def test_dqn_repeats_with_one_seed(train):
    one, other = (newest(train(env="CartPole-v1", algo="dqn", steps=2000)) for _ in range(2))
    assert one.snapshot.counters.updates > 100
    assert one.snapshot.counters == other.snapshot.counters
    assert one.snapshot.weights.tobytes() == other.snapshot.weights.tobytes()


def test_a_resumed_dqn_keeps_its_state_and_refills_before_it_learns(train, capfd):
    settings = {"replay.warm_up": 100, "q.epsilon_steps": 16_000, "q.target_updates": 300}
    run = train(env=toys.Detour, algo="dqn", steps=8_000, lr_schedule="constant", **settings)
    before = newest(run).snapshot
    assert (before.optimizer["target"] != before.weights).any()
    stop = {"callback": lambda line: True, "metrics_seconds": 1e-6}
    with mock.patch("a3c.runtime.inline.TURN_SECONDS", 0.002):
        train(env=toys.Detour, out=run.path, resume=True, steps=20_000, **stop)
    assert "learning goes on after 2,000 steps" in capfd.readouterr().err
    waiting = newest(run).snapshot
    assert waiting.counters.updates == before.counters.updates
    np.testing.assert_equal(waiting.optimizer, before.optimizer)
    train(env=toys.Detour, out=run.path, resume=True, steps=12_600)
    assert newest(run).snapshot.counters.updates > before.counters.updates
    # A mean over some of the steps from 10,000 on. Begun anew, it would be above 0.7.
    assert 1 - 0.95 * 12_600 / 16_000 <= lines(run)[-1]["epsilon"] <= 1 - 0.95 * 10_000 / 16_000
    last = f"{run.path}/{summary(run)['last_checkpoint']}"
    assert a3c.evaluate(last, env=toys.Detour).return_mean == 1
