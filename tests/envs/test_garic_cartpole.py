import gymnasium as gym
import numpy as np
import pytest

from a3c.envs.tasks import garic_cartpole
from a3c.envs.tasks.garic_cartpole import GaricCartPole
from a3c.errors import UsageError


def plant(state, **sizes):
    env = GaricCartPole(**sizes)
    env.state = list(state)
    return env


def test_without_friction_it_moves_as_gymnasiums_cart_does(monkeypatch):
    monkeypatch.setattr(garic_cartpole, "CART_FRICTION", 0)
    monkeypatch.setattr(garic_cartpole, "POLE_FRICTION", 0)
    theirs = gym.make("CartPole-v1").unwrapped
    theirs.reset(seed=0)
    order = [2, 3, 0, 1]
    ours = plant(np.array(theirs.state)[order].tolist())
    for push in [1, 1, 0, 1, 0, 0]:
        seen = ours.step([20 * push - 10])[0]
        np.testing.assert_allclose(seen, theirs.step(push)[0][order], atol=1e-6)


def test_friction_slows_the_cart_like_a_small_push_against_it():
    coasting = plant([0, 0, 0, 1])
    coasting.step([0])
    pushed = plant([0, 0, 0, 0])
    pushed.step([-5e-4])
    assert coasting.state[3] - 1 == pytest.approx(pushed.state[3])
    assert pushed.state[3] < 0


@pytest.mark.parametrize(
    ("state", "fails"),
    [([0.209, 0, 2.39, 0], False), ([-0.21, 0, 0, 0], True), ([0, 0, -2.41, 0], True)],
)
def test_only_a_failure_is_rewarded(state, fails):
    assert plant(state).step([0])[1:3] == (-float(fails), fails)


def test_an_impossible_pole_is_refused():
    with pytest.raises(UsageError, match=r"env_args\.pole_mass should be a number above 0"):
        GaricCartPole(pole_mass=0)
