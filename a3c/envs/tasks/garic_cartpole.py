"""The cart and pole of Barto, Sutton and Anderson (1983), with friction and a continuous force."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from a3c.errors import UsageError

GRAVITY, SECONDS = 9.8, 0.02
CART_FRICTION, POLE_FRICTION = 5e-4, 2e-6
FALLEN, TRACK_END, STRONGEST = math.radians(12), 2.4, 30.0
BALANCED_STEPS = 100_000


class GaricCartPole(gym.Env[np.ndarray, np.ndarray]):
    """Shows angle, spin, position and velocity. The only reward is -1, for a failure."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / SECONDS)}  # noqa: RUF012

    def __init__(
        self,
        half_length: float = 0.5,
        pole_mass: float = 0.1,
        cart_mass: float = 1.0,
        render_mode: str | None = None,
    ) -> None:
        sizes = {"half_length": half_length, "pole_mass": pole_mass, "cart_mass": cart_mass}
        for name, size in sizes.items():
            if not isinstance(size, int | float) or not 0 < size < math.inf:
                raise UsageError(f"env_args.{name} should be a number above 0 (got {size!r}).")
        self.render_mode = render_mode
        self._sizes = half_length, pole_mass, pole_mass + cart_mass
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = gym.spaces.Box(-STRONGEST, STRONGEST, (1,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.state: list[float] = self.np_random.uniform(-0.05, 0.05, 4).tolist()
        return np.array(self.state, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        angle, spin, position, velocity = self.state
        length, pole, total = self._sizes
        sin, cos = math.sin(angle), math.cos(angle)
        drag = CART_FRICTION * ((velocity > 0) - (velocity < 0))
        push = min(max(float(action[0]), -STRONGEST), STRONGEST) - drag
        push += pole * length * spin * spin * sin
        turning = GRAVITY * sin - cos * push / total - POLE_FRICTION * spin / (pole * length)
        turning /= length * (4 / 3 - pole * cos * cos / total)
        acceleration = (push - pole * length * turning * cos) / total
        self.state = [
            angle + SECONDS * spin,
            spin + SECONDS * turning,
            position + SECONDS * velocity,
            velocity + SECONDS * acceleration,
        ]
        failed = abs(self.state[0]) > FALLEN or abs(self.state[2]) > TRACK_END
        return np.array(self.state, np.float32), -1.0 if failed else 0.0, failed, False, {}

    def render(self) -> Any:
        from gymnasium.envs.classic_control.cartpole import CartPoleEnv

        painter = CartPoleEnv(render_mode="rgb_array")
        painter.state, painter.length = np.array(self.state)[[2, 3, 0, 1]], self._sizes[0]
        return painter.render()


gym.register("a3c/GaricCartPole-v0", f"{__name__}:GaricCartPole", max_episode_steps=BALANCED_STEPS)
