import json
import tempfile

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import a3c
from a3c.config.settings import ModelConfig
from a3c.envs.actions import Action, ActionMap
from a3c.envs.observations import ObservationMap
from a3c.envs.spaces import from_json, leaves, to_json
from a3c.models.inputs import Inputs
from tests.helpers import newest
from tests.toys import AnySpaces

SHAPES = st.lists(st.integers(1, 3), max_size=4).map(tuple)
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64]


@st.composite
def boxes(draw):
    dtype = draw(st.sampled_from([np.float16, np.float32, np.float64, np.bool_, *INTEGERS]))
    if dtype is np.bool_:
        bounds = 0, 1
    elif dtype in INTEGERS:
        least, most = max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40)
        bounds = draw(st.sampled_from([(0, 1), (3, 3), (5, 100), (least, most), (least, 2)]))
    else:
        pairs = [(-1, 1), (0.1, 0.3), (2, 2), (-np.inf, np.inf), (5, np.inf), (-np.inf, -5)]
        bounds = draw(st.sampled_from(pairs))
    shape = draw(SHAPES)
    return spaces.Box(*(np.full(shape, side, dtype) for side in bounds), shape, dtype)


@st.composite
def multi_discretes(draw):
    shape = draw(SHAPES.filter(len))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    dtype = draw(st.sampled_from([np.int8, np.int32, np.int64]))
    return spaces.MultiDiscrete(rng.integers(1, 5, shape), dtype, start=rng.integers(-9, 9, shape))


ARRAYS = (
    boxes()
    | multi_discretes()
    | st.builds(spaces.Discrete, st.integers(1, 9), start=st.sampled_from([0, -1, 10, 10**12]))
    | st.builds(spaces.MultiBinary, st.integers(1, 5) | SHAPES.filter(len))
)
IMAGES = st.builds(
    lambda shape, dtype: spaces.Box(0, 255, shape, dtype),
    st.sampled_from([(16, 16), (3, 17, 40), (33, 16, 1), (2, 18, 18, 3), (7, 7, 3)]),
    st.sampled_from([np.uint8, np.float32]),
)


def nested(arrays):
    return st.recursive(
        arrays,
        lambda inner: (
            st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
            | st.dictionaries(st.text("ab/.", max_size=2), inner, min_size=1).map(spaces.Dict)
        ),
        max_leaves=5,
    )


def assert_inside(space, action):
    assert space.contains(action), action
    for leaf in leaves(space, "action"):
        assert leaf.pick(action).dtype == leaf.space.dtype


@settings(max_examples=60)
@given(nested(ARRAYS | IMAGES), nested(ARRAYS), st.sampled_from(["none", "lstm"]))
def test_any_spaces_train_save_load_and_act(observation_space, action_space, memory):
    def env():
        return AnySpaces(observation_space, action_space)

    with tempfile.TemporaryDirectory() as out:
        shape = {"envs_per_worker": 2, "rollout": 4, "steps": 32, "evaluation.episodes": 1}
        run = a3c.train(
            env=env, workers=0, isolate_envs=False, out=out, model={"memory": memory}, **shape
        )
        assert (run.summary["updates"], run.summary["rejected_updates"]) == (3, 0)
        policy = a3c.load(run)
    assert (policy.observation_space, policy.action_space) == (observation_space, action_space)
    for sample in (False, True):
        assert_inside(action_space, policy.act(observation_space.sample(), sample=sample))


@settings(max_examples=200)
@given(nested(ARRAYS), st.sampled_from([0, 1, 1e3, 1e38, np.nan]))
def test_whatever_the_network_says_the_action_is_inside_the_space(space, size):
    actions, rng = ActionMap(space), np.random.default_rng(0)
    choices = (rng.random((4, len(actions.choice_sizes))) * actions.choice_sizes).astype(int)
    reals = (rng.uniform(-1, 1, (4, actions.real_count)) * size).astype(np.float32)
    for action in actions.to_list(Action(choices, reals)):
        assert_inside(space, action)
    assert from_json(json.loads(json.dumps(to_json(space), allow_nan=False))) == space


@settings(max_examples=100)
@given(nested(ARRAYS | IMAGES))
def test_a_vector_environments_batch_maps_like_its_rows(space):
    space.seed(0)
    rows = [space.sample() for _ in range(3)]
    batch = gym.vector.utils.concatenate(space, rows, gym.vector.utils.create_empty_array(space, 3))
    observations = ObservationMap(space, ModelConfig())
    for one, other in zip(
        observations.from_list(rows), observations.from_batch(batch), strict=True
    ):
        np.testing.assert_array_equal(one, other)


def network_input(space, observation, **model):
    observations = ObservationMap(space, ModelConfig(**model))
    return Inputs(observations)(observations.from_list([observation]))


def test_choices_become_one_hot_and_flags_stay():
    (blackjack,) = network_input(gym.make("Blackjack-v1").observation_space, (20, 3, 1))
    assert (blackjack.shape, np.flatnonzero(blackjack).tolist()) == ((1, 45), [20, 35, 44])
    assert network_input(spaces.Discrete(3, start=-1), -1)[0].tolist() == [[1, 0, 0]]
    assert network_input(spaces.MultiBinary((8, 8)), np.eye(8))[0].shape == (1, 64)
    with pytest.raises(a3c.UsageError, match="outside its space"):
        network_input(spaces.Discrete(3), 3)


@pytest.mark.parametrize("side", [16, 64])
def test_channel_order_does_not_change_the_input(side):
    picture = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    last, first = (
        network_input(spaces.Box(0, 255, p.shape, np.uint8), p)[-1]
        for p in (picture, picture.transpose(2, 0, 1))
    )
    np.testing.assert_array_equal(last, first)


def test_an_ambiguous_channel_order_can_be_given():
    space = spaces.Box(0, 255, (20, 20, 32), np.uint8)
    assert network_input(space, space.sample())[1].shape == (1, 20, 20, 32)
    assert network_input(space, space.sample(), channels="last")[1].shape == (1, 32, 20, 20)


@pytest.mark.parametrize("side", [96, 224])
def test_large_images_train_with_defaults(train, side):
    space = spaces.Box(0, 255, (side, side, 3), np.uint8)
    run = train(env=lambda: AnySpaces(space, spaces.Discrete(2)), steps=160)
    assert run.summary["updates"] >= 1
    assert newest(run).blueprint.layout.size < 2e6


@pytest.mark.parametrize(("start", "n"), [(-1, 3), (10, 2)])
def test_a_discrete_start_is_respected(train, start, n):
    seen = []
    env = lambda: AnySpaces(spaces.Discrete(2), spaces.Discrete(n, start=start), seen)  # noqa: E731
    run = train(env=env, lr=0)
    assert set(seen) == set(range(start, start + n))
    seen.clear()
    a3c.evaluate(run, env=env, sample=True)
    assert set(seen) == set(range(start, start + n))


def test_the_bounds_of_a_box_are_minus_one_and_one():
    actions = ActionMap(spaces.Box(np.float32([10, -np.inf]), np.float32([20, np.inf])))
    got = actions.to_batch(Action(None, np.float32([[-1, -7], [0, 0], [3, 3]])))
    assert got.tolist() == [[10, -7], [15, 0], [20, 3]]


def test_a_mask_may_be_flat_or_nested_like_the_space():
    actions = ActionMap(spaces.Dict(a=spaces.Discrete(2), b=spaces.MultiDiscrete([1, 2])))
    by_part = {"b": (np.int8([1]), np.int8([0, 1])), "a": np.int8([1, 0])}
    assert actions.flat_mask(by_part).tolist() == actions.flat_mask([1, 0, 1, 0, 1]).tolist()


@pytest.mark.parametrize(
    "space",
    [spaces.Text(5), spaces.Sequence(spaces.Discrete(2)), spaces.Graph(spaces.Discrete(2), None)],
)
def test_a_space_with_no_fixed_size_is_refused_by_name_or_left_out(train, space):
    def env():
        return AnySpaces(spaces.Dict(note=space, x=spaces.Discrete(2)), spaces.Discrete(2))

    with pytest.raises(a3c.UsageError, match=rf"\['note'\] space is a {type(space).__name__}"):
        train(env=env)
    assert train(env=env, steps=300, model={"ignore": ["note"]}).summary["updates"]


def test_only_images_have_their_axes_reordered():
    board = np.arange(18).reshape(3, 3, 2)
    for space in (spaces.Box(0, 20, (3, 3, 2)), spaces.MultiBinary((3, 3, 2))):
        assert network_input(space, board)[0].tolist() == [list(range(18))]
    cells = spaces.MultiDiscrete(np.tile([11, 3], (4, 4, 1)))
    assert network_input(cells, cells.nvec - 1)[0].sum() == 32


@pytest.mark.parametrize("values", [[1.7e9, 1.7e9 + 30], [0, 1e-9]])
def test_normalising_keeps_a_small_change_in_a_large_or_a_tiny_number(values):
    observations = ObservationMap(spaces.Box(0, np.inf, (2,), np.float64), ModelConfig())
    inputs, arrays = Inputs(observations), observations.from_list([[v, 0.1] for v in values * 3])
    inputs.use(inputs.measure(arrays))
    np.testing.assert_allclose(inputs(arrays)[0][:2], [[-1, 0], [1, 0]], atol=0.2)


def test_a_nested_mask_is_checked_part_by_part():
    actions = ActionMap(spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]))
    assert actions.flat_mask(([1, 0], None)).tolist() == [1, 0, 1, 1, 1]
    with pytest.raises(a3c.UsageError, match="does not fit"):
        actions.flat_mask(([0, 0, 1], [1, 0]))


def test_dict_keys_are_stored_or_refused_before_training(train):
    def env(key):
        return lambda: AnySpaces(spaces.Dict({key: spaces.Discrete(2)}), spaces.Discrete(2))

    assert a3c.load(train(env=env(np.int64(3)))).act({3: 1}) in (0, 1)
    with pytest.raises(a3c.UsageError, match=r"key \(0, 1\)"):
        train(env=env((0, 1)))
