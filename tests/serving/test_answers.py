"""What a server answers, and what it takes for a mistake."""

import json
import tempfile
from pathlib import Path

import grpc
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import example, given, settings
from hypothesis import strategies as st

import a3c
from a3c.envs.spaces import leaves
from a3c.serving.protocol import ActRequest
from tests.envs.test_spaces import ARRAYS, IMAGES, nested
from tests.helpers import ROOT
from tests.serving.rigs import FOUR, call, connected, make_run, refused


def assert_same(action, expected, tolerance=0):
    assert type(action) is type(expected)
    if isinstance(expected, dict):
        assert list(action) == list(expected)
        action, expected = tuple(action.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for pair in zip(action, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    assert (action.dtype, action.shape) == (expected.dtype, expected.shape)
    assert action.flags.writeable == expected.flags.writeable
    rounding = tolerance * (expected.dtype.kind == "f")
    np.testing.assert_allclose(action, expected, rtol=rounding, atol=rounding)


def as_json(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


NUMBERED = spaces.Dict({1: spaces.Discrete(3, start=-1), 2: spaces.MultiBinary(2)})


@settings(max_examples=25)
@given(nested(ARRAYS | IMAGES), nested(ARRAYS), st.sampled_from(["none", "lstm"]))
@example(NUMBERED, NUMBERED, "none")
def test_every_way_to_ask_gives_the_policys_action(observation_space, action_space, memory):
    with tempfile.TemporaryDirectory() as out:
        run = make_run(Path(out), observation_space, action_space, memory=memory)
        policy = a3c.load(run)
        observation_space.seed(0)
        rows = [observation_space.sample() for _ in range(3)]
        flags = np.random.default_rng(0).integers(0, 2, (2, policy.model.actions.logit_count))
        masks = [None, *flags]
        with connected(run) as client:
            assert client.observation_space == observation_space
            assert client.action_space == action_space
            with client.episode() as episode:
                for row, mask in zip(rows, masks, strict=True):
                    assert_same(episode.act(row, mask), policy.act(row, mask))
            first = {"reset": memory == "lstm"}
            batch = client.act_batch(rows, masks, **first)
            asked = {"observation": as_json(rows), "action_mask": as_json(masks)}
            assert call(client.address, "ActBatch", asked | first)["action"] == as_json(batch)
            for row, mask, in_batch in zip(rows, masks, batch, strict=True):
                policy.reset()
                expected = policy.act(row, mask)
                assert_same(client.act(row, mask, **first), expected)
                assert_same(in_batch, expected, 2e-3)  # float16's rounding
                asked = {"observation": as_json(row), "action_mask": as_json(mask)}
                reply = call(client.address, "Act", asked | first)
                assert reply == {"action": as_json(expected), "step": "100"}


MIXED = spaces.Dict(pose=FOUR, keys=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]))
GOOD = {"pose": [0, 0, 0, 0], "keys": [1, [0, 1]]}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with connected(make_run(tmp_path_factory.mktemp("run"), MIXED, NUMBERED)) as client:
        yield client


def test_the_description_names_each_part(client):
    description = client.describe()
    parts = {part.name: (part.dtype, [*part.shape]) for part in description.observation_parts}
    assert [*parts] == [leaf.named("observation") for leaf in leaves(MIXED, "")]
    assert parts["observation['pose']"] == ("float32", [4])
    assert description.action_parts[0].space == "Discrete(3, start=-1)"
    assert (description.algo, description.step, description.mask_size) == ("a3c", 100, 7)


def test_nested_masks_bind_and_sampling_varies(client):
    for allowed, mask in zip((-1, 0, 1), np.eye(3, dtype=int).tolist(), strict=True):
        asked = {"observation": GOOD | {"ignored": "text"}, "action_mask": {"1": mask}}
        assert call(client.address, "Act", asked)["action"]["1"] == allowed
        assert client.act(GOOD, {1: mask})[1] == allowed
    drawn = client.act_batch([GOOD] * 200, [{1: [1, 0, 1]}] * 200, sample=True)
    assert {action[1] for action in drawn} == {-1, 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pose": np.zeros(5)}, r"\['pose'\] has shape \(5,\); its space has \(4,\)"),
        ({"pose": np.zeros((2, 4))}, r"shape \(2, 4\)"),
        ({"pose": [0, np.nan, 0, 0]}, r"\['pose'\] holds NaN"),
        ({"pose": [0, np.inf, 0, 0]}, "infinity"),
        ({"pose": np.zeros(4, complex)}, "dtype 'complex128'"),
        ({"pose": list("abcd")}, "dtype 'str32'"),
        ({"pose": None}, "dtype 'object'"),
        ({"keys": (1.5, [0, 1])}, r"\['keys'\]\[0\] has dtype float64; its space has int64"),
        ({"keys": (3, [0, 1])}, "outside its space"),
    ],
)
def test_a_bad_tensor_is_refused_with_its_cause(client, change, cause):
    with client.episode() as episode:
        for ask in (client.act, episode.act, lambda row: client.act_batch([row, row])):
            with refused("INVALID_ARGUMENT", cause):
                ask(GOOD | change)
        with pytest.raises(a3c.UsageError, match="stream has ended"):
            episode.act(GOOD)
    client.act(GOOD | {"pose": np.zeros(4, ">f8")})


@pytest.mark.parametrize(
    ("method", "fields", "cause"),
    [
        ("Act", {}, "either `observation`"),
        ("Act", {"observation": GOOD, "tensors": [{}]}, "either `observation`"),
        ("Act", {"observation": {"pose": [0, 0, 0, 0]}}, r"\['keys'\]\[0\] is missing"),
        ("Act", {"observation": GOOD | {"keys": [1, [0, 1], 2]}}, "does not fit"),
        ("Act", {"observation": GOOD | {"keys": [1.5, [0, 1]]}}, "1.5, which is no int64"),
        ("Act", {"observation": GOOD | {"keys": [1, [0, 256]]}}, "256.*, which is no int8"),
        ("Act", {"observation": GOOD | {"pose": [0, [0], 0, 0]}}, "does not fit"),
        ("Act", {"observation": GOOD | {"pose": [0, "NaN", 0, 0]}}, "not made of numbers"),
        ("Act", {"observation": GOOD | {"pose": [0, np.nan, 0, 0]}}, "NaN"),
        ("Act", {"observation": GOOD, "action_mask": [1, 1]}, "2 entries"),
        ("Act", {"observation": GOOD, "action_mask": {"é" * 9000: 1}}, "has the key"),
        ("Act", {"observation": GOOD, "mask_bytes": "AQ=="}, "1 bytes, not 1 x 7"),
        ("Act", {"tensors": [{}]}, "1 tensors; the observation has 3"),
        ("Act", {"tensors": [{"dtype": "int8", "shape": [-1]}] * 3}, r"of shape \[-1\]"),
        ("ActBatch", {"observation": GOOD}, "must be a list"),
        ("ActBatch", {"observation": []}, "needs rows"),
        ("ActBatch", {"observation": [GOOD], "action_mask": [None] * 2}, "but 2 masks"),
        ("Act", b"\xff", "not an ActRequest"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(client, method, fields, cause):
    with refused("INVALID_ARGUMENT", cause):
        call(client.address, method, fields)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["pose", "keys", "1", "2"]), inner)
    ),
)
TENSORS = st.builds(
    lambda dtype, shape, size: {"dtype": dtype, "shape": shape, "data": bytes(size)},
    st.sampled_from(["int8", "bool", "float16"]),
    st.lists(st.sampled_from([0, 1, 2, 4, 2**62]), max_size=3),
    st.sampled_from([0, 1, 2, 4]),
)


@pytest.mark.filterwarnings("ignore:overflow")
@settings(max_examples=150)
@given(
    st.sampled_from(["Act", "ActBatch"]),
    st.fixed_dictionaries({"observation": JSON | JSON.map(lambda x: GOOD | {"keys": x})})
    | st.fixed_dictionaries({"observation": st.just(GOOD), "action_mask": JSON})
    | st.lists(TENSORS, min_size=3, max_size=3).map(
        lambda tensors: ActRequest(tensors=tensors).SerializeToString()
    ),
)
def test_no_request_is_taken_for_the_servers_fault(client, method, fields):
    try:
        call(client.address, method, fields)
    except grpc.RpcError as error:
        if error.code().name not in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"):
            raise


def test_each_stream_has_its_own_memory_and_a_single_call_is_refused(tmp_path):
    run, row = make_run(tmp_path, memory="lstm"), np.ones(4)
    policy = a3c.load(run)
    expected = [policy.act(row) for _ in range(3)]
    assert (expected[0] != expected[1]).all()
    with connected(run) as client, client.episode() as one, client.episode() as other:
        assert_same(one.act(row), expected[0])
        assert_same(one.act(row), expected[1])
        assert_same(other.act(row), expected[0])
        assert_same(one.act(row), expected[2])
        one.reset()
        assert_same(one.act(row), expected[0])
        assert_same(one.act(row), expected[1])
        with refused("FAILED_PRECONDITION", "has memory"):
            client.act(row)


def test_the_compiled_descriptor_is_that_of_the_proto(tmp_path):
    import grpc_tools
    from grpc_tools import protoc

    includes = f"-I{ROOT}", f"-I{Path(grpc_tools.__file__).parent}/_proto"
    source = ROOT / "a3c/serving/policy.proto"
    assert protoc.main(["protoc", *includes, f"-o{tmp_path}/built", str(source)]) == 0
    assert (tmp_path / "built").read_bytes() == source.with_suffix(".binpb").read_bytes()
