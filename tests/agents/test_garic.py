import numpy as np
import pytest
import torch

import a3c
from a3c.config import reading
from a3c.envs.observations import concatenate
from benchmarks import garic as benchmark
from tests.helpers import RAW, make_workers
from tests.toys import Counter, register_vector_counter

ONE_RULE = {
    "inputs": ["clock"],
    "outputs": ["u"],
    "labels": {"clock": {"any": [0, 1, "open"]}, "u": {"half": [0.5, 2, 2]}},
    "rules": ["if clock is any then u is half"],
    "noise": 0.25,
}
GAMMA = 0.9


def counting(env=Counter, **settings):
    """A worker whose one rule always recommends 0.5, and whose critic says v(s) = s / 2."""
    fixed = {"algo": "garic", "garic": ONE_RULE, "gamma": GAMMA, "gae_lambda": 0, **RAW}
    _, worker = make_workers(env=env, envs_per_worker=2, rollout=8, **fixed, **settings)
    head = worker.agent.network.critic.head
    with torch.no_grad():
        head.weight.zero_()[0, 0] = 0.5
    return worker


def reinforcement_by_the_paper(clock, truncate):
    """Episodes of three steps that pay 1 each; only a time limit leaves a value to follow."""
    follows = (clock < 2) | truncate
    return 1 + GAMMA * (clock + 1) / 2 * follows - clock / 2


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("fillers", [False, True])
def test_the_gradient_is_the_papers_update(truncate, fillers):
    env = register_vector_counter("NextStep") if fillers else Counter
    worker = counting(env, env_args={"length": 3, "truncate": truncate})
    agent, network = worker.agent, worker.agent.network
    rollout = worker.collect()
    figures = agent.learn(rollout, 0)

    real = rollout.real.ravel()
    assert real.all() != fillers
    x = concatenate(rollout.observations[:-1])[0][real]
    rhat = reinforcement_by_the_paper(x[:, 0], truncate)
    u = agent._perturbations.ravel()[real]
    assert figures["value_loss"] == pytest.approx(np.mean(rhat**2))
    # c += u rhat dF/dc, with dF/dc = 1, and F counted in the output's reach of 2.
    outputs = network.rules.outputs
    assert (outputs.centres.grad / outputs.unit).item() == pytest.approx(-np.mean(u * rhat) / 2)
    # b += rhat x and c += rhat y.
    x_and_y = np.concatenate([x, network.critic.hidden.forward(x)], 1)
    expected = -rhat @ x_and_y / len(x)
    np.testing.assert_allclose(network.critic.head.weight.grad[0], expected, atol=1e-5)


def test_the_critics_hidden_layer_gets_the_papers_update_times_the_size_of_c():
    _, worker = make_workers(env="CartPole-v1", algo="garic", model={"hidden": [5]})
    critic, x = worker.agent.network.critic, np.float32([[0.3, -1, 2, 0.5]])
    value = critic.forward(torch.from_numpy(x))
    assert value.item() == pytest.approx(critic.values(x)[0], abs=1e-6)
    value.backward()
    y, c = critic.hidden.forward(x)[0], critic.head.weight.detach().numpy()[0, 4:]
    expected = np.outer((1 - y * y) * c, x)
    np.testing.assert_allclose(critic.hidden.layers[0].weight.grad, expected, atol=1e-6)


@pytest.mark.parametrize("fillers", [False, True])
def test_the_noise_follows_the_last_reinforcement_and_starts_afresh(fillers, monkeypatch):
    env = register_vector_counter("NextStep") if fillers else Counter
    worker = counting(env, env_args={"length": 3})
    network, applied = worker.agent.network, []
    act = network.act
    monkeypatch.setattr(network, "act", lambda out, mask: applied.append(out) or act(out, mask))
    with torch.no_grad():
        network.critic.head.weight[0, 0] = -0.5
    rollout = worker.collect()

    clock = concatenate(rollout.observations[:-1])[0].ravel()
    last = np.where(clock > 0, 1 - GAMMA * clock / 2 + (clock - 1) / 2, 0)
    expected = 0.5 + 0.25 * 2 * np.exp(-last) * worker.agent._perturbations.ravel()
    real = rollout.real.ravel()
    np.testing.assert_allclose(np.ravel(applied)[real], expected[real], atol=1e-5)


@pytest.mark.parametrize("setting", [{"entropy": 0.01}, {"model.encoder": "nature"}])
def test_a_setting_that_would_do_nothing_is_refused(setting):
    with pytest.raises(a3c.UsageError, match=r"no use for entropy|leave out model\.encoder"):
        make_workers(env="CartPole-v1", algo="garic", **setting)


def test_one_seed_gives_the_same_gradient_twice():
    gradients = []
    for _ in range(2):
        _, worker = make_workers(**reading.read("garic-cartpole"))
        for _ in range(3):
            worker.step()
        gradients.append(worker.flat.gradient.copy())
    assert gradients[0].any()
    np.testing.assert_array_equal(*gradients)


def test_it_learns_cartpole_from_no_rules(train):
    run = train(env="CartPole-v1", algo="garic", steps=50_000, evaluation={"episodes": 0})
    assert a3c.evaluate(run, episodes=5).return_mean > 250  # blank rules score 9


@pytest.mark.slow
@pytest.mark.parametrize("case", [*benchmark.DETUNINGS.values(), *benchmark.OTHER_POLE.values()])
def test_rules_that_fail_are_tuned_until_they_balance(case):
    seed = benchmark.FIRST_SEED
    assert benchmark.balanced_steps(case, seed, steps=1, lr=0) < 500
    assert benchmark.balanced_steps(case, seed) == 100_000


@pytest.mark.slow
def test_it_learns_pendulum_from_no_rules_on_ray(train):
    run = train(env="Pendulum-v1", algo="garic", steps=400_000, workers=2, dashboard=False)
    assert a3c.evaluate(run).return_mean > -250
