import numpy as np
import pytest
from gymnasium import spaces

from a3c.config.settings import ModelConfig
from a3c.envs.observations import ObservationMap
from a3c.models.inputs import Inputs
from a3c.models.pixels import scaled


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0)])
def test_it_equals_the_plain_formula_however_the_pixels_lie(dtype, order):
    rng = np.random.default_rng(0)
    images, mean = rng.uniform(0, 255, (2, 3, 5, 7)).astype(dtype), rng.uniform(0, 255, (3, 5, 7))
    laid = images.transpose(order).copy().transpose(np.argsort(order))
    scale = rng.uniform(0, 0.2, mean.shape)
    got = scaled(laid, *(np.float32(x.transpose(1, 2, 0).ravel()) for x in (mean, scale)), 10)
    np.testing.assert_allclose(got, ((images - mean) * scale).clip(-10, 10), atol=1e-5)
    assert got.transpose(0, 2, 3, 1).flags.c_contiguous


def test_by_its_own_deviation_a_rare_dim_pixel_outshines_a_busy_bright_one():
    frames = np.zeros((200, 3, 16, 16), np.uint8)
    frames[::2, :, 0, 0], frames[0, :, 5, 3] = 255, 80
    observations = ObservationMap(spaces.Box(0, 255, (3, 16, 16), np.uint8), ModelConfig())
    arrays, seen = observations.from_batch(frames), {}
    for by_pixel in (False, True):
        inputs = Inputs(observations, by_pixel=by_pixel)
        inputs.use(inputs.measure(arrays))
        seen[by_pixel] = inputs(arrays)[1][0, 0]
    assert seen[False][5, 3] < seen[False][0, 0]
    assert seen[True][5, 3] > 5 * seen[True][0, 0] == pytest.approx(2.5, rel=0.01)
