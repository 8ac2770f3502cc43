import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import a3c
from a3c.envs.actions import ActionMap
from a3c.models.distribution import Distribution
from a3c.models.network import Network
from tests import toys
from tests.helpers import newest


@pytest.mark.parametrize(("encoder", "dense"), [("a3c", (256, 2592)), ("nature", (512, 3136))])
def test_the_published_networks_have_their_published_sizes(encoder, dense):
    config = a3c.Config(env="any", model={"encoder": encoder})
    network = Network(spaces.Box(0, 255, (4, 84, 84), np.uint8), spaces.Discrete(6), config)
    assert network.encoder.stacks[0].layers[-1].weight.shape == dense


def test_samples_follow_the_distribution_that_the_loss_scores():
    space = spaces.Tuple([spaces.MultiDiscrete([3, 2]), spaces.Box(-1, 1, (1,))])
    distribution = Distribution(ActionMap(space), 0.5)
    outputs = np.float32([*np.log([0.1, 0.3, 0.6, 0.2, 0.8]), 2])
    noisy = outputs + distribution.noise(np.random.default_rng(0), 20_000)
    action = distribution.choose(noisy, np.array([[True, True, False, True, True]]))
    np.testing.assert_allclose(action.choices.mean(0), [0.75, 0.8], atol=0.01)
    np.testing.assert_allclose([action.reals.mean(), action.reals.std()], [2, 0.5], atol=0.01)


class Mine(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.picture = nn.Sequential(nn.Conv2d(3, 2, 5, 5), nn.Dropout(), nn.Flatten())
        self.register_buffer("mix", torch.randn(int(space["gear"].n), 4))

    def forward(self, observation):
        return torch.cat([self.picture(observation["picture"]), observation["gear"] @ self.mix], 1)


def test_a_custom_encoder_is_trained_saved_and_loaded(train):
    space = spaces.Dict(picture=toys.Spot.observation_space, gear=spaces.Discrete(3))
    settings = {"env": lambda: toys.AnySpaces(space, spaces.Discrete(2)), "model.encoder": Mine}
    before, after = (
        newest(train(lr=lr, steps=300, **settings)).snapshot.weights for lr in (0, 0.01)
    )
    policy = a3c.load(train(lr=0.01, steps=300, **settings))
    layout = newest(train(steps=1, **settings)).blueprint.layout
    before, after = layout.split(before), layout.split(after)
    kernel, buffer = "encoder.module.picture.0.weight", "encoder.module.mix"
    assert (before[kernel] != after[kernel]).any()
    np.testing.assert_array_equal(before[buffer], after[buffer])
    np.testing.assert_array_equal(policy.model.state_dict()[kernel], after[kernel])
