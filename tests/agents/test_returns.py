import numpy as np
import pytest

from a3c.agents.returns import advantages, n_step_returns, running_returns


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(("lam", "want"), [(1, [4.168, 3.52, 2.8]), (0.5, [2.017, 2.26, 2.8])])
def test_three_rewards_and_a_bootstrap(lam, want):
    never = column(False, False, False)
    got = advantages(
        column(1.0, 1, 1), column(0, 0, 0), column(0, 0, 2), never, never, gamma=0.9, gae_lambda=lam
    )
    np.testing.assert_allclose(got[:, 0], want)


@pytest.mark.parametrize(("terminated", "target"), [(False, 10.9), (True, 1.0)])
@pytest.mark.parametrize("later", [0.0, 1e6])
def test_a_time_limit_bootstraps_and_no_later_reward_enters(terminated, target, later):
    ends = column(terminated, False), column(True, False)
    got = advantages(column(1, later), column(0, 0), column(10, 0), *ends, gamma=0.99, gae_lambda=1)
    assert got[0, 0] == pytest.approx(target)


def test_matches_a_forward_sum_of_errors():
    rng = np.random.default_rng(0)
    reward, value, next_value = rng.normal(size=(3, 7, 16))
    terminated, ended = rng.random((2, 7, 16)) < 0.2
    got = advantages(reward, value, next_value, terminated, ended, gamma=0.9, gae_lambda=0.8)
    for t, b in np.ndindex(7, 16):
        want = 0.0
        for k in range(t, 7):
            error = reward[k, b] + 0.9 * next_value[k, b] * (not terminated[k, b]) - value[k, b]
            want += 0.72 ** (k - t) * error
            if terminated[k, b] or ended[k, b]:
                break
        assert got[t, b] == pytest.approx(want)


@pytest.mark.parametrize("n", [1, 2, 3, 1000])
def test_n_step_returns_match_a_forward_sum(n):
    rng = np.random.default_rng(n)
    reward, next_value = rng.normal(size=(2, 7, 16))
    terminated, ended = rng.random((2, 7, 16)) < 0.15
    got = n_step_returns(reward, next_value, terminated, ended, gamma=0.9, n=n)
    for t, b in np.ndindex(7, 16):
        last = t
        while last < min(t + n - 1, 6) and not (terminated[last, b] or ended[last, b]):
            last += 1
        want = sum(0.9 ** (k - t) * reward[k, b] for k in range(t, last + 1))
        want += 0.9 ** (last + 1 - t) * next_value[last, b] * (not terminated[last, b])
        assert got[t, b] == pytest.approx(want)


def test_n_step_returns_of_three_rewards_and_a_bootstrap():
    never = column(False, False, False)
    got = n_step_returns(column(1.0, 1, 1), column(7, 7, 2), never, never, gamma=0.9, n=5)
    np.testing.assert_allclose(got[:, 0], [4.168, 3.52, 2.8])


def test_running_returns_carry_over_rollouts_but_not_episodes():
    so_far = np.zeros(1)
    running_returns(so_far, column(1.0), column(False), gamma=0.5)
    got = running_returns(so_far, column(1.0, 1), column(True, False), gamma=0.5)
    assert got[:, 0].tolist() == [1.5, 1]
