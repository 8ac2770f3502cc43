"""Python evaluates annotations only when asked, so users name types that they never import."""

import sys

import pytest

SCRIPT = """
import dataclasses, sys, threading
import gymnasium as gym, a3c

unrelated = threading.Lock()
type Outcome[T] = tuple[T, float, bool, bool, dict]

@dataclasses.dataclass
class Knobs:
    world: World | None = None
    parent: Knobs | None = None

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def __init__(self, pay: int, world: World | None = None):
        self.pay, self.knobs = pay, Knobs(world)
    def reset(self, seed=None, options: threading.NoSuchType = None):
        return 0, {}
    def step(self, action) -> Outcome[int]:
        return 0, self.pay, True, False, {}

gym.register("Mine-v0", entry_point=Mine)
for env in (Mine, "Mine-v0"):
    run = a3c.train(env=env, env_args={"pay": "3"}, steps=200, dashboard=False,
                    algo=sys.argv[1], workers=int(sys.argv[2]))
    assert run.summary["best"]["return_mean"] == 3
"""


@pytest.mark.parametrize(
    "words",
    [
        ("a3c", "0"),
        pytest.param(("a3c", "1"), marks=pytest.mark.slow),
        pytest.param(("q-learning", "1"), marks=pytest.mark.slow),
    ],
    ids="-".join,
)
def test_an_environment_may_name_types_that_do_not_exist_when_it_runs(command, tmp_path, words):
    (tmp_path / "script.py").write_text(SCRIPT)
    run = command("script.py", *words, program=[sys.executable])
    assert run.wait() == 0, run.stderr
