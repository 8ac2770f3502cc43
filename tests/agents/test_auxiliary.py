import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import a3c
from a3c.agents.auxiliary import CASES_DRAWN, Cases, Played, pixel_rewards
from a3c.envs import chain
from a3c.errors import UsageError
from a3c.models.auxiliary import cell_means
from tests import toys
from tests.helpers import RAW, lines, make_workers, newest
from tests.serving import onnx_runtime
from tests.serving.rigs import connected

PIXELS = "a3c/SparseChainPixels-v0"
ALL = {"reward_prediction": 1, "value_replay": 1, "pixel_control": 1}


class Blinking(gym.Env):
    """Action 1 flips the first cell of the picture, and there is no end."""

    observation_space = gym.spaces.Box(0, 255, (16, 16), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.image = np.zeros((16, 16), np.uint8)
        return self.image, {}

    def step(self, action):
        self.image[:4, :4] ^= np.uint8(255 * action)
        return self.image, 0.0, False, False, {}


class TwoSwitches(Blinking):
    action_space = gym.spaces.MultiBinary(2)

    def step(self, action):
        return super().step(int(action[0]))


class Flattening(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Flatten(), nn.Linear(int(np.prod(space.shape)), 8))


def test_a_move_along_the_chain_changes_exactly_two_cells_by_one():
    task = {"start": 9, "max_episode_steps": 3}
    _, worker = make_workers(env=PIXELS, env_args=task, rollout=7)
    rollout = worker.collect()
    rewards = pixel_rewards(rollout, 1)
    assert rewards.shape == (7, 8, 20) and rollout.cut.any()
    for row in range(8):
        for t, action in enumerate(rollout.choices.reshape(7, 8)[:, row]):
            cell = round(19 * chain.progress(rollout.observations[t][1][row, 0]))
            assert rewards[t, row].tolist() == [
                i in (cell, cell + 2 * action - 1) for i in range(20)
            ]


def test_cells_at_the_edge_may_be_smaller_and_their_number_is_bounded():
    assert cell_means(np.ones((2, 3, 210, 161))).tolist() == [[1] * 80] * 2


@pytest.mark.parametrize("env", [toys.Counter, toys.register_vector_counter("NextStep")])
def test_cases_are_half_rewards_and_never_span_two_episodes(env):
    _, worker = make_workers(env=env, rollout=3, reward={"goal": lambda seen: seen[0] == 4})
    cases = Cases(8, np.random.default_rng(0))
    for _ in range(30):
        cases.add(worker.collect())
    found = set()
    for _ in range(30):
        frames, signs = cases.draw()
        assert signs.tolist() == [0] * CASES_DRAWN + [1] * CASES_DRAWN
        found |= {
            (*three, sign) for three, sign in zip(frames[0].reshape(-1, 3), signs, strict=True)
        }
    assert found == {(0, 0, 0, 0), (0, 0, 1, 0), (0, 1, 2, 0), (1, 2, 3, 1), (2, 3, 4, 0)}


def test_zero_weights_reproduce_the_base_agent_bit_for_bit(train):
    base, zero = (
        newest(train(env=PIXELS, steps=400, **more)).snapshot.weights
        for more in ({}, {"auxiliary": dict.fromkeys(ALL, 0)})
    )
    assert base.tobytes() == zero.tobytes()


def gradients(**settings):
    _, worker = make_workers(env=PIXELS, env_args={"start": 17}, **RAW, **settings)
    return worker.flat.layout.split(worker.compute(worker.collect()).gradient.copy())


@pytest.mark.parametrize("task", ALL)
@pytest.mark.parametrize("model", [{}, {"memory": "lstm"}, {"encoder": Flattening}])
def test_a_task_adds_its_weighted_gradient_to_the_encoder_and_leaves_the_policy_head(task, model):
    base, once, thrice = (gradients(model=model, auxiliary={task: w}) for w in (0, 100, 300))
    for name in base:
        added = once[name] - base[name]
        np.testing.assert_allclose(thrice[name] - base[name], 3 * added, rtol=1e-3, atol=1e-4)
        if name.startswith(("encoder", "policy_head")):
            assert added.any() == name.startswith("encoder"), name


@pytest.mark.parametrize("memory", ["none", "lstm"])
def test_replaying_the_newest_rollout_gives_the_critics_own_gradient(memory):
    model = {"memory": memory}
    replayed = gradients(model=model, value_weight=0, auxiliary={"value_replay": 0.5})
    for name, gradient in gradients(model=model, value_weight=0.5).items():
        np.testing.assert_allclose(replayed[name], gradient, atol=1e-5)


def test_pixel_control_bootstraps_from_the_best_action_at_its_own_discount():
    _, worker = make_workers(env=Blinking, rollout=2, auxiliary={"pixel_control": 1})
    head = worker.agent.network.auxiliary.pixel_q
    with torch.no_grad():
        head.weight.zero_()
        head.bias.copy_(torch.tensor([0.0] * 16 + [2.0] * 16))
    rollout = worker.collect()
    worker.agent.network.encoder.replay()
    flips = rollout.choices.reshape(2, 8, 1)
    reward = flips * (np.arange(16) == 0)
    last = reward[1] + 0.9 * 2
    errors = np.array([reward[0] + 0.9 * last, last]) - 2 * flips
    figures = worker.agent._auxiliary.learn(Played(rollout, None, None))
    assert figures == {"pixel_control_loss": pytest.approx(np.mean(errors**2))}


def test_vectors_share_one_encoder_and_the_reward_is_predicted():
    goal, weights = {"goal": lambda seen: seen[0] == 4}, {"reward_prediction": 1}
    _, worker = make_workers(env=toys.Counter, rollout=2, lr=0.02, reward=goal, auxiliary=weights)
    for _ in range(300):
        worker.step()
    assert worker.agent.network.critic is None
    assert worker.compute(worker.collect()).figures["reward_prediction_loss"] < 0.1


def test_such_a_run_loads_resumes_and_starts_another(train):
    run = train(env=PIXELS, steps=240, auxiliary=ALL)
    assert all(f"{task}_loss" in lines(run)[-1] for task in ALL)
    assert a3c.load(run).act(chain.picture(3)) in (0, 1)
    train(out=run, resume=True, steps=400, auxiliary={"pixel_control": 0.1})
    assert train(env=PIXELS, steps=80, init_from=run).config.auxiliary.pixel_control
    with pytest.raises(UsageError, match="another network"):
        train(out=run, resume=True, steps=800, auxiliary={"pixel_control": 0})


@pytest.mark.slow
def test_such_a_run_is_exported_and_served(train, tmp_path):
    run = train(env=PIXELS, env_args={"start": 17}, steps=800, auxiliary=ALL)
    pictures = np.array([chain.picture(cell) for cell in range(20)])
    actions = [a3c.load(run).act(picture) for picture in pictures]
    a3c.export(run, tmp_path / "policy.onnx")
    file = onnx_runtime.session(tmp_path / "policy.onnx")
    assert onnx_runtime.run(file, pictures)[0].tolist() == actions
    with connected(run) as client:
        assert [client.act(picture) for picture in pictures] == actions


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": "CartPole-v1"}, "needs images"),
        ({"env": PIXELS, "algo": "dqn"}, "no use for auxiliary"),
        ({"env": TwoSwitches}, "one Discrete action"),
    ],
)
def test_what_cannot_control_pixels_is_refused(train, settings, words):
    with pytest.raises(UsageError, match=words):
        train(**settings, auxiliary={"pixel_control": 1})


def test_init_from_keeps_the_policy_while_the_tasks_come_and_go(train):
    runs = [train(env="CartPole-v1", steps=300)]
    for weight in (1, 0):
        auxiliary = {"reward_prediction": weight}
        runs.append(
            train(env="CartPole-v1", init_from=runs[-1], auxiliary=auxiliary, lr=0, steps=1)
        )
    plain, aided, again = (a3c.load(run).model.state_dict() for run in runs)
    assert any(name.startswith("auxiliary.") for name in aided) and plain.keys() == again.keys()
    policy = [name for name in plain if name.startswith(("encoder.", "policy_head."))]
    assert policy and all(plain[name].equal(again[name]) for name in policy)
    assert not plain["value_head.weight"].equal(aided["value_head.weight"])
