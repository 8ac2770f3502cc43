"""`load`, `eval`, the server and the export give one action for one raw observation."""

import gymnasium as gym
import hypothesis
import numpy as np
import pytest
import torch
from gymnasium import spaces

import a3c
from a3c.config.methods import METHODS, PLANNING
from tests.envs.test_spaces import ARRAYS, IMAGES, nested
from tests.serving import onnx_runtime

COUNT, LENGTH = 1000, 4
NUMBERS = spaces.Box(-3, 3, (3,))
CLOCK = spaces.Box(1e9, 1e9 + 5, (2, 2), np.float64)
COUNTABLE = spaces.Tuple([spaces.Discrete(5, start=-2), spaces.MultiBinary(2)])
PICTURE = spaces.Box(0, 255, (18, 20, 3), np.uint8)
EVERYTHING = spaces.Dict(
    picture=PICTURE,
    frames=spaces.Box(0, 1, (2, 1, 16, 16)),
    clock=CLOCK,
    level=spaces.Box(-5, 5, (), np.int16),
    parts=spaces.Tuple([spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), COUNTABLE]),
)
CHOICE = spaces.Discrete(3, start=-1)
CHOICES = spaces.MultiDiscrete([2, 3], start=[5, 0])
ACTIONS = spaces.Dict(
    grid=spaces.MultiDiscrete([[2, 4], [3, 2]], dtype=np.int8),
    switches=spaces.MultiBinary(2),
    force=spaces.Box(np.float32([-2, 0, -np.inf]), np.float32([2, 0.5, np.inf])),
    rest=spaces.Tuple([CHOICE, spaces.Box(0, 99, (1,), np.int32), spaces.Box(1, 2, (), float)]),
)


class Diary(gym.Env):
    """Shows random observations and masks, pays at random, and notes every step."""

    def __init__(self, observation_space, action_space, logits, notes):
        self.observation_space, self.action_space = observation_space, action_space
        self.logits, self.notes = logits, notes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.t = 0
        return self.draw()

    def step(self, action):
        self.notes.append((self.seen, self.mask, action))
        self.t += 1
        seen, info = self.draw()
        return seen, self.np_random.normal(), self.t == LENGTH, False, info

    def draw(self):
        self.seen = self.observation_space.sample()
        self.mask = (
            np.arange(self.logits) != self.np_random.integers(99) % 5 if self.logits else None
        )
        return self.seen, {"action_mask": self.mask}


class Encoder(torch.nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.LayerNorm(8))

    def forward(self, x):
        return self.layers(x)


def case(algo, observation, action, logits=0, *, slow=False, **settings):
    marks = [pytest.mark.slow] * slow
    return pytest.param(algo, observation, action, logits, settings, id=algo, marks=marks)


CASES = [
    case("a3c", EVERYTHING, ACTIONS, 18, model={"memory": "lstm"}),
    case("a2c", NUMBERS, ACTIONS, model={"encoder": Encoder}),
    case("dueling-dqn", PICTURE, CHOICE, 3, replay={"warm_up": 100}),
    case("garic", NUMBERS, spaces.Box(-2, 6, (2,))),
    case("garic", NUMBERS, CHOICE, 3, slow=True),
    case("q-learning", spaces.Tuple([NUMBERS, COUNTABLE]), CHOICES, 5),
]
for name, method in METHODS.items():
    if method.family is PLANNING:  # these need a table to train on
        lake = spaces.Discrete(16), spaces.Discrete(4), 4
        CASES.append(case(name, *lake, slow=True, env="FrozenLake-v1"))
    elif method.family.model and not any(name == each.id for each in CASES):
        CASES.append(case(name, COUNTABLE, CHOICE, 3, slow=True))


def assert_same(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("algo", "observation", "action", "logits", "settings"), CASES)
def test_every_method_acts_alike_everywhere(
    train, tmp_path, algo, observation, action, logits, settings
):
    actions = check(train, tmp_path, algo, observation, action, logits, settings)
    assert any((part != part[0]).any() for part in actions)


@pytest.mark.slow
@hypothesis.settings(max_examples=25, phases=[hypothesis.Phase.generate])
@hypothesis.given(nested(ARRAYS | IMAGES), nested(ARRAYS))
def test_any_spaces_act_alike_everywhere(train, tmp_path, observation, action):
    check(train, tmp_path, "a3c", observation, action, 0, {})


def check(train, tmp_path, algo, observation, action, logits, settings):
    notes, encoder = [], settings.get("model", {}).get("encoder")

    def env():
        return Diary(observation, action, logits, notes)

    if "demos" in METHODS[algo].settings:
        teacher = {"env": settings.get("env", env)}
        a3c.record(train(steps=600, **teacher), tmp_path / "demos.npz", **teacher)
        settings = settings | {"demos": tmp_path / "demos.npz"}
    run = train(algo=algo, steps=600, evaluation={"episodes": 0}, **({"env": env} | settings))
    notes.clear()
    a3c.evaluate(run, env=env, episodes=COUNT // LENGTH, encoder=encoder)
    seen, masks, played = zip(*notes, strict=True)
    policy = a3c.load(run, encoder=encoder)
    leaves = policy.model.actions.leaves
    wanted = onnx_runtime.columns(leaves, played)
    assert len(played) == COUNT

    def episodes(begin):
        actions = []
        for first in range(0, COUNT, LENGTH):
            act = begin()
            actions += [act(seen[i], masks[i]) for i in range(first, first + LENGTH)]
        return onnx_runtime.columns(leaves, actions)

    assert_same(episodes(lambda: policy.reset() or policy.act), wanted)

    with a3c.serve(run, encoder=encoder) as server, a3c.Client(server.address) as client:
        with client.episode() as episode:
            assert_same(episodes(lambda: episode.reset() or episode.act), wanted)
        firsts = client.act_batch(seen[::LENGTH], masks[::LENGTH], reset=True)
        assert_same(onnx_runtime.columns(leaves, firsts), [x[::LENGTH] for x in wanted])

    mask = None if METHODS[algo].agent else True  # a table takes one only on request
    a3c.export(run, tmp_path / "policy.onnx", mask=mask, encoder=encoder)
    file = onnx_runtime.session(tmp_path / "policy.onnx")
    inputs = onnx_runtime.columns(policy.model.observations.leaves, seen)
    inputs += [np.array(masks)] if logits else []
    for size in (1, COUNT // LENGTH):  # episodes side by side
        memory = [state.numpy() for state in policy.model.blank_state(size) or ()]
        for t in range(LENGTH):
            outputs = onnx_runtime.run(file, *(x[t::LENGTH][:size] for x in inputs), *memory)
            assert_same(outputs[: len(leaves)], [x[t::LENGTH][:size] for x in wanted])
            memory = outputs[len(leaves) :]
    return wanted
