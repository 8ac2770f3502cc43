"""A policy trained with masks requires one, in `act`, over the wire and in ONNX."""

import numpy as np
import pytest
from gymnasium import spaces

import a3c
from a3c.envs.actions import ActionMap
from a3c.envs.mask_resolver import MaskResolver
from a3c.serving.protocol import ActRequest, add_tensor
from tests import mask_envs
from tests.serving import onnx_runtime
from tests.serving.rigs import call, connected, refused

ONE_HOT_MASKS = np.eye(4, dtype=np.float32)
OBSERVATIONS = [{"observations": [1.0], "action_mask": mask.tolist()} for mask in ONE_HOT_MASKS]


def train_briefly(directory, env, **settings):
    return a3c.train(
        env=env, workers=0, isolate_envs=False, steps=200, out=directory / "run", **settings
    ).path


@pytest.fixture(scope="module")
def info_mask_run(tmp_path_factory):
    return train_briefly(tmp_path_factory.mktemp("info"), mask_envs.InfoMaskEnv)


@pytest.fixture(scope="module", params=[[], ["action_mask"]], ids=["observed", "ignored"])
def observation_mask_run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("observation")
    return train_briefly(directory, mask_envs.RllibMaskEnv, model={"ignore": request.param})


def test_act_requires_a_mask(info_mask_run):
    policy = a3c.load(info_mask_run)
    with pytest.raises(a3c.UsageError, match="action_mask=True"):
        policy.act([1])
    assert [policy.act([1], mask) for mask in ONE_HOT_MASKS] == [0, 1, 2, 3]
    assert {policy.act([1], True, sample=True) for _ in range(500)} == {0, 1, 2, 3}


def test_server_requires_a_mask_for_every_row(info_mask_run):
    expected = a3c.load(info_mask_run).act([1], [1, 1, 1, 1])
    with connected(info_mask_run) as client:
        assert client.describe().mask_required
        with refused("INVALID_ARGUMENT", "action_mask"):
            client.act([1])
        with refused("INVALID_ARGUMENT", "action_mask"), client.episode() as episode:
            episode.act([1])
        with pytest.raises(a3c.UsageError, match="action_mask"):
            client.act_batch([[1], [1]], [True, None])
        batch = {"observation": [[1], [1]]}
        for request in (batch, batch | {"action_mask": [True, None]}):
            with refused("INVALID_ARGUMENT", "action_mask"):
                call(client.address, "ActBatch", request)

        assert client.act([1], True) == expected
        assert client.act_batch([[1], [1]], True) == [expected] * 2
        for mask, actions in (True, [expected] * 2), ([True, [0, 0, 0, 1]], [expected, 3]):
            reply = call(client.address, "ActBatch", batch | {"action_mask": mask})
            assert reply["action"] == actions


def test_mask_in_the_observation_is_applied(observation_mask_run):
    policy = a3c.load(observation_mask_run)
    assert [policy.act(observation) for observation in OBSERVATIONS] == [0, 1, 2, 3]
    assert policy.act(OBSERVATIONS[0], [0, 0, 1, 0]) == 2
    with pytest.raises(a3c.UsageError, match="action_mask"):
        policy.act({"observations": [1.0]})
    with connected(observation_mask_run) as client:
        assert client.act_batch(OBSERVATIONS) == [0, 1, 2, 3]
        batch = {"observation": OBSERVATIONS}
        assert call(client.address, "ActBatch", batch)["action"] == [0, 1, 2, 3]
        batch["action_mask"] = [None, [1, 0, 0, 0], None, None]
        assert call(client.address, "ActBatch", batch)["action"] == [0, 0, 2, 3]

        request = ActRequest()
        for leaf in policy.model.observations.leaves:
            add_tensor(request, np.float32(leaf.pick(OBSERVATIONS[3])))
        if policy.config.model.ignore:
            with refused("INVALID_ARGUMENT", "action_mask"):
                call(client.address, "Act", request.SerializeToString())
        else:
            reply = call(client.address, "Act", request.SerializeToString())
            assert reply["tensors"][0]["data"] == "AwAAAAAAAAA="  # 3, as int64


def test_export_has_exactly_one_mask_input(observation_mask_run, tmp_path):
    a3c.export(observation_mask_run, tmp_path / "policy.onnx")
    session = onnx_runtime.session(tmp_path / "policy.onnx")
    inputs = {"observation.observations": np.ones((4, 1), np.float32)}
    if a3c.load(observation_mask_run).config.model.ignore:
        inputs["action_mask"] = ONE_HOT_MASKS != 0
    else:
        inputs["observation.action_mask"] = ONE_HOT_MASKS
    assert session.run(None, inputs)[0].tolist() == [0, 1, 2, 3]


def test_nested_observation_mask_follows_the_order_of_the_action_space():
    parts = [("z", spaces.Discrete(2)), ("m", spaces.Discrete(2)), ("a", spaces.Discrete(3))]
    actions = ActionMap(spaces.Dict(parts))
    mask_space = spaces.Dict(a=spaces.MultiBinary(3), z=spaces.MultiBinary(2))
    resolver = MaskResolver(spaces.Dict(action_mask=mask_space), actions)
    masks = resolver.extract_batch([np.array([[0, 0, 1]]), np.array([[1, 0]])])
    assert masks.tolist() == [[1, 0, 1, 1, 0, 0, 1]]


def test_stored_space_whose_action_mask_does_not_fit_is_an_ordinary_feature():
    resolver = MaskResolver(
        spaces.Dict(action_mask=spaces.MultiBinary(3)), ActionMap(spaces.Discrete(2))
    )
    assert resolver.resolve({"action_mask": [1, 0, 1]}, None) is None
