import numpy as np
import pytest
from gymnasium import spaces

from a3c.config.settings import ModelConfig
from a3c.envs.observations import ObservationMap
from a3c.models.inputs import IGNORE_CONSTANTS, Inputs
from a3c.models.moments import merge
from a3c.models.observation_monitor import OBSERVATION_OUTLIERS, ObservationMonitor

IMAGE_SHAPE = 16, 16, 1


class Pipeline:
    """Feeds `values` to a monitor in batches, and samples 1 in 8 of the later ones."""

    def __init__(self, values, batch_size=8):
        bounds = (0, 255) if values.dtype == np.uint8 else (-np.inf, np.inf)
        space = spaces.Box(*bounds, values.shape[1:], values.dtype)
        self.map, self.statistics = ObservationMap(space, ModelConfig()), {}
        monitor = ObservationMonitor(self.map, np.random.default_rng(0))
        for index, batch in enumerate(np.split(values, len(values) // batch_size)):
            increment = monitor.compute_statistics(
                [self.map.from_list(list(batch))],
                np.ones(batch_size, bool),
                is_sampled=index < 50 or index % 8 == 0,
            )
            self.statistics = merge(self.statistics, increment)
            monitor.set_statistics(self.statistics)

    def normalize(self, values):
        inputs = Inputs(self.map)
        inputs.use(self.statistics)
        return inputs(self.map.from_list(list(values)))[-1]


def sample_normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("constant", [0, 0.1, -1e6])
@pytest.mark.parametrize("has_outlier", [False, True])
def test_constant_feature_is_ignored(constant, dtype, has_outlier):
    values = np.full((400, 1), constant, dtype)
    values[100] += 1e9 * has_outlier
    assert not Pipeline(values).normalize(values[:2] + np.array([[1e-4], [1]])).any()


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_constant_image_is_ignored(dtype):
    images = np.tile(np.abs(50 * sample_normal(*IMAGE_SHAPE)).astype(dtype), (80, 1, 1, 1))
    assert not Pipeline(images).normalize(images[:1] + 1).any()


def test_statistics_of_earlier_releases_keep_their_scale():
    pipeline = Pipeline(np.full((80, 1), 0.5, np.float32))
    del pipeline.statistics[next(iter(IGNORE_CONSTANTS))]
    assert pipeline.normalize(np.float32([[0.5001]])) == 10


@pytest.mark.parametrize("shape", [(3,), IMAGE_SHAPE])
@pytest.mark.parametrize(("row", "batch_size"), [(0, 64), (0, 8), (0, 1), (20, 8), (411, 8)])
def test_outlier_is_counted_and_leaves_the_scale(shape, row, batch_size):
    values = sample_normal(448, *shape)
    values[row].flat[0] = 1e9
    pipeline = Pipeline(values, batch_size)
    normalized = pipeline.normalize(values[-30:]).reshape(30, -1)
    assert normalized[:, 0].std() == pytest.approx(1 if len(shape) == 1 else 1 / 3, rel=0.4)
    assert pipeline.statistics[OBSERVATION_OUTLIERS].samples == 1


def test_sporadic_outliers_leave_the_scale():
    values = sample_normal(4000, 1)
    values[300::500] = 1e9
    pipeline = Pipeline(values)
    assert pipeline.statistics["numbers"].variance == pytest.approx(1, rel=0.2)
    assert pipeline.statistics[OBSERVATION_OUTLIERS].samples == 8


@pytest.mark.parametrize("shape", [(1,), IMAGE_SHAPE])
@pytest.mark.parametrize(("rows", "value"), [([1001, 1503], 999), (slice(1000, 1200), 1e9)])
def test_repeated_outliers_and_bursts_leave_the_scale(rows, value, shape):
    values = sample_normal(2000, *shape)
    values[rows] = value
    assert (
        Pipeline(values).statistics["numbers" if len(shape) == 1 else "image0"].variance.max() < 2
    )


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-9), (0, 1e9), (1e5, 1)])
def test_tiny_huge_and_offset_features_get_unit_variance(offset, scale):
    values = offset + scale * sample_normal(400, 1)
    pipeline = Pipeline(values)
    assert pipeline.normalize(values).std() == pytest.approx(1, rel=0.05)
    assert OBSERVATION_OUTLIERS not in pipeline.statistics


@pytest.mark.parametrize(("shape", "dtype"), [((1,), np.float32), (IMAGE_SHAPE, np.uint8)])
def test_rare_binary_feature_is_visible_after_two_occurrences(shape, dtype):
    values = np.zeros((800, *shape), dtype)
    values[[601, 713]] = 1  # in batches that are not sampled
    pipeline = Pipeline(values)
    assert pipeline.normalize(values[601:602]).min() > 1
    assert OBSERVATION_OUTLIERS not in pipeline.statistics


def test_statistics_follow_a_shift():
    values = sample_normal(1600, 1)
    values[800:] *= 1e7
    assert 0.5 < Pipeline(values).normalize(values[800:]).std() < 4
