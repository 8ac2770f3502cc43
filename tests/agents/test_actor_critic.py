import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.envs.observations import concatenate
from a3c.models import stack
from tests import toys
from tests.agents.oracles import check_gradient, plain_pass, scramble
from tests.helpers import RAW, make_workers


def slow_loss(worker, rollout, config):
    """The loss, one sample at a time, by autograd and torch.distributions."""
    network, total = worker.agent.network, 0
    steps, count = rollout.reward.shape
    for b in range(count):
        state, rows = network.blank_state(1), []
        for t, step in enumerate(rollout.steps):
            seen = [array[b : b + 1] for array in rollout.observations[t]]
            outputs, value, state = plain_pass(network, seen, state)
            reached = [array[b : b + 1] for array in rollout.observations[t + 1]]
            if step.ended[b] and not step.terminated[b]:
                row = (step.ended & ~step.terminated)[:b].sum()
                reached = [array[row : row + 1] for array in step.final]
            rows.append((outputs, value[0], plain_pass(network, reached, state)[1].item()))
            state = network.blank_state(1) if step.ended[b] else state
        for t, (outputs, value, next_value) in reversed(list(enumerate(rows))):
            step, action = rollout.steps[t], rollout.actions[t]
            if step.ended[b] or t == steps - 1:
                target = 0 if step.terminated[b] else next_value
            target = step.reward[b] + config["gamma"] * target
            sizes, reals = network.actions.choice_sizes, network.actions.real_count
            *logits, means = outputs.split([*sizes, reals])
            parts = []
            for k, part in enumerate(logits):
                if rollout.masks[t] is not None:
                    part = part.masked_fill(~torch.from_numpy(rollout.masks[t][b]), -torch.inf)
                parts.append((torch.distributions.Categorical(logits=part), action.choices[b, k]))
            if reals:
                normal = torch.distributions.Normal(means, network.distribution.log_std.exp())
                parts.append((normal, action.reals[b]))
            log_p = sum(d.log_prob(torch.tensor(a)).sum() for d, a in parts)
            entropy = sum(d.entropy().sum() for d, _ in parts)
            error = target - value
            total += -error.item() * log_p - config["entropy"] * entropy + 0.5 * error**2
    return total / (steps * count)


MIXED = spaces.Tuple([spaces.MultiDiscrete([2, 4]), spaces.Box(-1, 1, (2,))])
PICTURE = spaces.Box(0, 255, (3, 20, 18), np.uint8)
BOTH = spaces.Dict(picture=PICTURE, speed=spaces.Box(-1, 1, (3,)), gear=spaces.Discrete(3))


@pytest.mark.parametrize("memory", ["none", "lstm"])
@pytest.mark.parametrize(
    "env",
    [
        lambda: toys.Counter(length=3),
        lambda: toys.Counter(length=3, truncate=True),
        toys.Masked,
        lambda: toys.AnySpaces(spaces.Box(-1, 1, (4,)), MIXED),
        lambda: toys.AnySpaces(PICTURE, spaces.Discrete(3)),
        lambda: toys.AnySpaces(BOTH, MIXED),
    ],
    ids=["terminated", "truncated", "masked", "mixed", "image", "dict"],
)
def test_the_gradient_is_that_of_the_written_loss(env, memory):
    config = {"gamma": 0.9, "gae_lambda": 1, "entropy": 0.1, "envs_per_worker": 3, "rollout": 7}
    _, worker = make_workers(env=env, model={"memory": memory}, **config, **RAW)
    scramble(worker)
    rollout = worker.collect()
    terms = worker.agent.learn(rollout, 0)
    total = terms["policy_loss"] - 0.1 * terms["entropy"] + 0.5 * terms["value_loss"]
    check_gradient(worker, total, slow_loss(worker, rollout, config))


@pytest.mark.parametrize("joined_bytes", [1, 65_000])  # one pass at a time; three, three and one
def test_an_image_gradient_follows_new_weights_however_passes_are_joined(monkeypatch, joined_bytes):
    monkeypatch.setattr(stack, "JOINED_BYTES", joined_bytes)
    config = {"gamma": 0.9, "gae_lambda": 1, "entropy": 0, "envs_per_worker": 2, "rollout": 7}
    _, worker = make_workers(env=lambda: toys.AnySpaces(PICTURE, MIXED), **config, **RAW)
    worker.collect()  # packs the weights that are then replaced
    scramble(worker)
    rollout = worker.collect()
    terms = worker.agent.learn(rollout, 0)
    total = terms["policy_loss"] + 0.5 * terms["value_loss"]
    check_gradient(worker, total, slow_loss(worker, rollout, config))


def test_the_images_that_are_measured_come_from_many_environments():
    settings = {"envs_per_worker": 16, "rollout": 16}
    _, worker = make_workers(env=lambda: toys.AnySpaces(PICTURE, MIXED), **settings)
    rollout = worker.collect()
    for seen in rollout.observations:
        seen[1][...] = np.arange(16)[:, None, None, None]
    assert worker.agent.measure(rollout, wanted=True)["image0"].variance.min() > 5


def test_memory_recomputed_for_the_loss_matches_acting_in_later_rollouts_too():
    _, worker = make_workers(env="CartPole-v1", model={"memory": "lstm"}, rollout=20, **RAW)
    scramble(worker)
    agent, network = worker.agent, worker.agent.network
    worker.collect()
    rollout = worker.collect()
    assert rollout.ended.any(1).sum() > rollout.ended.all(1).sum()
    features = torch.from_numpy(network.encoder.replay()[0])
    again = network.memory.unroll(features, agent._first_state, rollout.ended | ~rollout.real)
    acted = torch.cat([hidden for hidden, _ in agent._states])
    np.testing.assert_allclose(again.detach()[:, -acted.shape[1] :], acted, atol=1e-5)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("truncate", [False, True])
def test_an_autoreset_step_never_enters_a_batch(mode, truncate):
    env = toys.register_vector_counter(mode)
    shape = {"envs_per_worker": 2, "rollout": 18}
    _, worker = make_workers(env=env, env_args={"truncate": truncate}, **shape)
    rollout = worker.collect()
    seen = concatenate(rollout.observations[:-1])[0][rollout.real.ravel(), 0]
    assert set(seen) == {0, 1, 2, 3, 4}
    assert (rollout.reward[rollout.real] == 1).all()
    assert {episode[:2] for episode in worker.envs.episodes} == {(5, 5)}
    assert worker.envs.episodes[0].info == {"clock": 5, "nested/flag": 1}
    finals = {x for step in rollout.steps if step.final for x in step.final[0][:, 0]}
    assert finals == ({5} if truncate else set())
    assert worker.agent.measure(rollout, wanted=True)["numbers"].mean == pytest.approx(seen.mean())


def test_a_filler_step_has_no_part_in_the_gradient():
    def gradient(filler_action):
        env = toys.register_vector_counter("NextStep")
        _, worker = make_workers(env=env, envs_per_worker=4, rollout=8, entropy=0.1)
        rollout = worker.collect()
        assert not rollout.real[5].any()
        rollout.actions[5].choices[:] = filler_action
        rollout.steps[5].reward[:] = filler_action
        worker.agent.learn(rollout, 0)
        return worker.flat.gradient

    np.testing.assert_array_equal(gradient(0), gradient(1))


@pytest.mark.parametrize("envs", [1, 32])
def test_one_sample_or_equal_advantages_give_a_finite_gradient(envs):
    _, worker = make_workers(
        env=lambda: toys.Counter(1), envs_per_worker=envs, rollout=1, normalize_advantages=True
    )
    worker.step()
    push = worker.compute(worker.collect())
    assert np.isfinite([push.norm, *push.figures.values()]).all()


def test_gradients_do_not_pile_up():
    (_, clean), (_, dirty) = (make_workers(env="CartPole-v1", **RAW) for _ in range(2))
    dirty.flat.gradient.fill(7)
    np.testing.assert_array_equal(
        clean.compute(clean.collect()).gradient, dirty.compute(dirty.collect()).gradient
    )


def test_workers_differ_in_their_starts_and_their_actions():
    _, *workers = make_workers(4, env="CartPole-v1", envs_per_worker=2, rollout=50)
    assert len({row.tobytes() for w in workers for row in w.envs.observation[0]}) == 8
    assert len({w.collect().flat_actions().choices.tobytes() for w in workers}) == 4


@pytest.mark.parametrize(
    ("env", "settings", "least"),
    [
        (toys.Target, {"steps": 40_000}, -30),  # answering 15 always earns -200
        (toys.Recall, {"steps": 15_000, "model.memory": "lstm"}, 1),
        (toys.Spot, {"steps": 3_000}, 1),
        (toys.Masked, {"steps": 10_000}, 11),  # the better of two averages 12; either, 8
        (toys.Spot, {"steps": 8_000, "optimizer": "rmsprop", "lr": 0.02}, 1),
    ],
    ids=["continuous", "memory", "images", "masks", "rmsprop"],
)
def test_it_learns(train, env, settings, least):
    run = train(env=env, **settings)
    assert a3c.evaluate(run, env=env, episodes=100).return_mean >= least


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_an_episodes_first_step_is_as_from_a_blank_memory(mode):
    env = toys.register_vector_counter(mode)
    _, worker = make_workers(
        env=env, model={"memory": "lstm"}, envs_per_worker=1, rollout=14, **RAW
    )
    scramble(worker)
    rollout = worker.collect()
    firsts = np.flatnonzero(concatenate(rollout.observations[:-1])[0] == 0)
    acted = torch.cat([hidden for hidden, _ in worker.agent._states]).numpy()[firsts]
    assert len(acted) == 3
    np.testing.assert_allclose(acted, acted[[0, 0, 0]], atol=1e-6)


def test_rewards_with_a_large_offset_are_still_told_apart(train):
    class Cue(toys.Recall):
        def step(self, action):
            return 2, -20.0 + (action == self.cue), True, False, {}

    assert train(env=Cue, steps=20_000).summary["best"]["return_mean"] == -19
