"""UNREAL's auxiliary tasks (Jaderberg 2017), which train the shared encoder from a replay."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from a3c.agents.agent import Seat
from a3c.agents.returns import n_step_returns
from a3c.agents.rollout import Rollout
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.observations import Arrays, concatenate
from a3c.models.auxiliary import FRAMES, cell_means
from a3c.models.memory import State
from a3c.models.network import Network

REPLAY_STEPS = 2000  # of each worker
PIXEL_GAMMA = 0.9
CASES_KEPT, CASES_DRAWN = 128, 4  # of those with a reward, and as many without

# From a rollout, its steps' values and those of the states it reached: return less value.
Errors = Callable[[Rollout, np.ndarray, np.ndarray], np.ndarray]


class Played(NamedTuple):
    """A rollout, with the memory as it then was: before it, and before what it `reached`."""

    rollout: Rollout
    first_state: State | None
    reached_state: State | None


class Cases:
    """Frames with the sign of the reward that followed. Rare rewards are kept apart, so stay."""

    def __init__(self, envs: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._kinds: list[deque[tuple[Arrays, int]]] = [deque(maxlen=CASES_KEPT) for _ in range(2)]
        self._earlier: list[Arrays] = []
        self._age = np.zeros(envs, np.int64)  # steps since each episode began

    def add(self, rollout: Rollout) -> None:
        seen, ages = self._earlier + rollout.observations[:-1], []
        for over in rollout.ended | ~rollout.real:
            ages.append(self._age)
            self._age = np.where(over, 0, self._age + 1)
        for rewarded, kind in enumerate(self._kinds):
            places = np.argwhere(rollout.real & ((rollout.reward != 0) == rewarded))
            for t, row in self._rng.permutation(places)[:CASES_DRAWN]:
                now = len(self._earlier) + t
                times = now - np.minimum(np.arange(FRAMES)[::-1], ages[t][row])
                frames = concatenate([[part[row : row + 1] for part in seen[i]] for i in times])
                kind.append((frames, int(np.sign(rollout.reward[t, row]))))
        self._earlier = seen[1 - FRAMES :]

    def draw(self) -> tuple[Arrays, np.ndarray]:
        """Return `FRAMES` rows for each case, and the signs. Half are rewards, if any came."""
        kinds = [kind for kind in self._kinds if kind]
        cases = [kind[i] for kind in kinds for i in self._rng.integers(len(kind), size=CASES_DRAWN)]
        frames, signs = zip(*cases, strict=True)
        return concatenate(frames), np.array(signs)


class Auxiliary:
    def __init__(self, network: Network, config: Config, seat: Seat, errors: Errors) -> None:
        assert network.auxiliary is not None
        self._network, self._heads, self._errors = network, network.auxiliary, errors
        self._weights, self._frames = config.auxiliary, seat.frames
        self._rng = np.random.default_rng([seat.seed, 1])
        self._cases = Cases(seat.envs, self._rng)
        rollouts = REPLAY_STEPS // (seat.envs * chosen(config.rollout))
        self._replay: deque[Played] = deque(maxlen=max(1, rollouts))

    def learn(self, played: Played) -> dict[str, float]:
        """Add to the gradients that the network has by now, and return each task's loss."""
        weights, losses = self._weights, {}
        with torch.enable_grad():
            if weights.reward_prediction:
                self._cases.add(played.rollout)
                losses["reward_prediction"] = self._reward_loss()
            if weights.value_replay or weights.pixel_control:
                self._replay.append(played)
                old = self._replay[self._rng.integers(len(self._replay))]
                features = self._features(old)
                if weights.value_replay:
                    losses["value_replay"] = self._value_loss(old.rollout, *features)
                if weights.pixel_control:
                    losses["pixel_control"] = self._pixel_loss(old.rollout, *features)
            weighted = [getattr(weights, task) * loss for task, loss in losses.items()]
            torch.stack(weighted).sum().backward()
        return {f"{task}_loss": loss.item() for task, loss in losses.items()}

    def _encoded(self, arrays: Arrays) -> Tensor:
        network = self._network  # copies, since a user's encoder may change its input in place
        return network.encoder.differentiable([torch.tensor(x) for x in network.inputs(arrays)])

    def _features(self, played: Played) -> tuple[Tensor, Tensor]:
        """Return what the heads read at the rollout's steps, and at the states it `reached`."""
        (rollout, first_state, reached_state), network = played, self._network
        began = self._encoded(concatenate(rollout.observations[:-1]))
        reached = network.encoder.forward(network.inputs(rollout.reached()))
        if network.memory and first_state and reached_state:
            began = network.memory.unroll(began, first_state, rollout.ended | ~rollout.real)
            reached, _ = network.memory.step(reached, reached_state)
        return began, torch.from_numpy(reached)

    def _reward_loss(self) -> Tensor:
        frames, signs = self._cases.draw()
        logits = self._heads.reward_sign(self._encoded(frames).reshape(len(signs), -1))
        return cross_entropy(logits, torch.from_numpy(signs + 1))

    def _value_loss(self, rollout: Rollout, began: Tensor, reached: Tensor) -> Tensor:
        head = self._network.value_head
        values = head(began)[:, 0]
        known = values.detach().numpy()
        errors = self._errors(rollout, known, head.outputs(reached.numpy())[:, 0])
        return _squared_error(values, known + errors, rollout)

    def _pixel_loss(self, rollout: Rollout, began: Tensor, reached: Tensor) -> Tensor:
        """n-step Q-learning, with a Q for each cell of the image."""
        head, reward = self._heads.pixel_q, pixel_rewards(rollout, self._frames)
        cells = reward.shape[-1]
        with torch.no_grad():
            last = head(reached).reshape(len(reached), -1, cells).numpy()
        if (mask := rollout.reached_mask()) is not None:
            last = np.where(mask[..., None], last, -np.inf)
        targets = n_step_returns(
            reward,
            rollout.following(np.zeros_like(reward), last.max(1)),
            rollout.terminated[..., None],
            rollout.ended[..., None],
            gamma=PIXEL_GAMMA,
            n=len(reward),
        )
        q = head(began).reshape(len(began), -1, cells)
        taken = q[torch.arange(len(q)), torch.from_numpy(rollout.choices)]
        return _squared_error(taken, targets.reshape(-1, cells), rollout)


def pixel_rewards(rollout: Rollout, frames: int) -> np.ndarray:
    """Return [T, B, cells]: each cell's mean absolute change, bytes counting as 0 to 1.

    A termination gives 0, since what it shows need not be an observation at all.
    """
    rewards = []
    for part, reached in list(enumerate(rollout.reached()))[1:]:
        newest = slice(-reached.shape[1] // frames, None)
        began = np.stack([arrays[part][:, newest] for arrays in rollout.observations[:-1]])
        change = np.abs(rollout.following(began, reached[:, newest]) - began.astype(np.float32))
        means = cell_means(change.reshape(-1, *change.shape[2:]))
        rewards.append(means / 255 if began.dtype == np.uint8 else means)
    reward = np.concatenate(rewards, 1).reshape(*rollout.reward.shape, -1)
    return reward * ~rollout.terminated[..., None]


def _squared_error(estimates: Tensor, targets: np.ndarray, rollout: Rollout) -> Tensor:
    errors = estimates - torch.from_numpy(targets.astype(np.float32))
    return errors[torch.from_numpy(rollout.real.ravel())].square().mean()
