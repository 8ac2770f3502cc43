import numpy as np
import pytest

from a3c.config.settings import Config
from a3c.models.layout import Layout
from a3c.runtime.optimizers import Optimizer
from a3c.runtime.rotation import WIDEST, Rotation

SHAPES = {"bias": (3,), "weight": (4, 6), "wide": (2, WIDEST + 1), "row": (1, 5), "map": (3, 288)}
LAYOUT = Layout(SHAPES | {"none": (0, 4)})
turning = pytest.mark.parametrize("name", ["soap", "natural"])


def make(optimizer, layout=LAYOUT, weights=None, state=None):
    config = Config(env="any", optimizer=optimizer, momentum=0.5, optimizer_epsilon=1e-6)
    weights = np.zeros(layout.size, np.float32) if weights is None else weights
    return Optimizer(config, layout, weights, state or {})


def test_soap_is_adam_for_what_is_no_matrix():
    soap, adam = make("soap"), make("adam")
    for number, gradient in enumerate(np.random.default_rng(0).normal(size=(50, LAYOUT.size)), 1):
        for optimizer in (soap, adam):
            optimizer.step(np.float32(gradient), 0.5, 0.01, number)
    np.testing.assert_allclose(soap.weights[:3], adam.weights[:3], atol=1e-6)
    assert np.abs(soap.weights[3:] - adam.weights[3:]).max() > 0.01


def test_soap_fits_correlated_inputs_where_adam_crawls():
    def error(name):
        rng = np.random.default_rng(0)
        mix = np.logspace(0, -2, 6)[:, None] * np.linalg.qr(rng.normal(size=(6, 6))).Q
        wanted, optimizer = rng.normal(size=(4, 6)), make(name, Layout({"weight": (4, 6)}))
        for number in range(1, 1000):
            inputs = rng.normal(size=(32, 6)) @ mix
            gradient = (optimizer.weights.reshape(4, 6) - wanted) @ inputs.T @ inputs
            optimizer.step(np.float32(gradient).ravel(), 1, 0.05 * (1 - number / 1000), number)
        return np.abs(optimizer.weights - wanted.ravel()).max()

    assert error("soap") < 0.05 < 0.5 < error("adam")


@turning
def test_its_state_is_all_that_a_resume_needs(name):
    gradients = np.random.default_rng(0).normal(size=(60, LAYOUT.size)).astype(np.float32)
    whole, resumed = make(name), make(name)
    for number, gradient in enumerate(gradients, 1):
        if number == 30:
            resumed = make(name, weights=resumed.weights, state=resumed.state)
        for optimizer in (whole, resumed):
            optimizer.step(gradient, 1, 0.01, number)
    assert whole.weights.tobytes() == resumed.weights.tobytes()


@turning
def test_gradients_of_zero_leave_the_weights_where_they_are(name):
    optimizer = make(name)
    for number in range(1, 45):
        optimizer.step(np.zeros(LAYOUT.size, np.float32), 1, 0.01, number)
    np.testing.assert_allclose(optimizer.weights, 0, atol=1e-20)


def test_a_folded_layer_is_turned_onto_the_patterns_of_its_positions_and_channels():
    rng, state = np.random.default_rng(0), {"mean": np.zeros(864), "square": np.zeros(864)}
    rotation = Rotation(Layout({"map": (3, 288)}), state, folded=True)
    pattern = np.einsum("i,j,k->ijk", *(rng.normal(size=n) for n in (3, 9, 32))).ravel()
    rotation.turn(turned := np.float32(pattern), 1)
    assert abs(turned[0]) == pytest.approx(np.linalg.norm(pattern), rel=1e-3)
    rotation.turn_back(turned)
    np.testing.assert_allclose(turned, pattern, atol=1e-4)


def test_natural_shortens_the_steps_of_loud_directions_and_of_the_policy():
    layout = Layout({"bias": (5,), "policy_head.weight": (5,)})
    optimizer, loudness = make("natural", layout), np.float32([0.1, 1, 1, 1, 10] * 2)
    for number in range(1, 40):
        before = optimizer.weights.copy()
        optimizer.step(loudness, 1, 0.01, number)
    limit = np.repeat([1, 0.25**2], 5)
    wanted = 0.01 / np.sqrt(1 + loudness**2 / limit)
    np.testing.assert_allclose(before - optimizer.weights, wanted, rtol=1e-3)


def test_natural_does_not_stall_when_most_directions_have_no_gradient():
    optimizer, gradient = make("natural", Layout({"bias": (9,)})), np.float32([1] + [0] * 8)
    for number in range(1, 40):
        before = optimizer.weights.copy()
        optimizer.step(gradient, 1, 0.01, number)
    assert before[0] - optimizer.weights[0] == pytest.approx(0.01 / 2**0.5, rel=1e-3)
