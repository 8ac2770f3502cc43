import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given, settings
from hypothesis import strategies as st

from a3c.config.settings import ModelConfig
from a3c.envs.observations import BadObservation, ObservationMap
from tests.envs.test_spaces import ARRAYS, IMAGES, nested

PAIR = spaces.Box(-1, 1, (2,))
SENSORS = spaces.Dict(a=PAIR, b=PAIR, c=spaces.Discrete(2), d=spaces.Tuple([PAIR, PAIR]))


@settings(max_examples=40)
@given(st.lists(nested(ARRAYS | IMAGES), min_size=1, max_size=2))
def test_like_parts_read_together_are_those_read_one_by_one(parts):
    space = spaces.Tuple(parts * 3, seed=0)  # so that like parts lie apart
    observations, mapping = [space.sample() for _ in range(2)], ObservationMap(space, ModelConfig())
    batch = concatenate(space, observations, create_empty_array(space, 2))
    for ours, each in zip(mapping.from_list(observations), mapping.from_batch(batch), strict=True):
        np.testing.assert_array_equal(ours, each, strict=True)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"a": [0], "b": [0, 0, 0]}, r"observation\['a'\] has shape \(1,\)"),
        ({"a": [0] * 3, "b": [0] * 3}, r"observation\['a'\] has shape \(3,\)"),
        ({"b": [0, np.nan]}, r"observation\['b'\] holds NaN"),
        ({"b": ["0", "0"]}, r"observation\['b'\] is not made of numbers"),
        ({"c": 2}, "outside its space"),
        ({"d": ([0, 0],) * 3}, r"observation\['d'\]\[0\] is missing or does not fit"),
    ],
)
def test_the_part_at_fault_is_named(wrong, message):
    with pytest.raises(BadObservation, match=message):
        ObservationMap(SENSORS, ModelConfig()).from_list([SENSORS.sample() | wrong])
