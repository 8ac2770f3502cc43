"""Adversarial inverse RL (Fu et al. 2018), with absorbing states (Kostrikov et al. 2019).

The discriminator's logit is g(s, a) + gamma h(s') - h(s) - log pi(a | s), and the policy learns
from g - log pi. A termination leads to an absorbing state, whose reward is learned like any
other. So what it costs to end an episode comes from the demonstrations, not from a sign.
"""

from typing import NamedTuple

import numpy as np

from a3c.agents.actor_critic import ActorCritic
from a3c.agents.agent import Seat
from a3c.agents.rollout import Rollout
from a3c.config.sections import chosen
from a3c.config.settings import Config
from a3c.envs.actions import Action
from a3c.envs.observations import Arrays, concatenate
from a3c.models.moments import Statistics, merge
from a3c.models.network import Network
from a3c.models.observation_monitor import ObservationMonitor
from a3c.models.reward import SMOOTHING

# Endings are counted, not guessed at, so their labels may be surer: one that the expert never
# comes to must be worse than any state to go on in.
ENDING_LABELS = np.array([1 - SMOOTHING**2, SMOOTHING**2])
# As if the policy ended this often, so that an ending that nobody has shown counts against it.
LEAST_ENDINGS = 1e-5
KEPT_STEPS, KEPT_BYTES = 50_000, 2**27


class Steps(NamedTuple):
    """Transitions, with a row for each. At an episode's end, `after` is `before` again."""

    before: Arrays
    after: Arrays
    choices: np.ndarray
    reals: np.ndarray
    mask: np.ndarray
    terminated: np.ndarray

    @property
    def arrays(self) -> Arrays:
        return [*self.before, *self.after, *self[2:]]

    @classmethod
    def of(cls, arrays: Arrays) -> Steps:
        seen = len(arrays) // 2 - 2
        return cls(arrays[:seen], arrays[seen:-4], *arrays[-4:])

    @property
    def action(self) -> Action:
        return Action(*(kind if kind.shape[1] else None for kind in (self.choices, self.reals)))


class Reservoir:
    """An even sample of all that a worker has played. Against the present policy alone, the
    reward would forget why the earlier ones were wrong, and could not teach a new agent."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._offered = rng, 0
        self._kept: Arrays = []

    def add(self, arrays: Arrays) -> None:
        if not self._kept:
            size = max(1, min(KEPT_STEPS, KEPT_BYTES // sum(x[:1].nbytes for x in arrays)))
            self._kept = [np.empty((size, *x.shape[1:]), x.dtype) for x in arrays]
        size, numbers = len(self._kept[0]), self._offered + np.arange(len(arrays[0]))
        self._offered += len(numbers)
        slots = np.where(numbers < size, numbers, self._rng.integers(numbers + 1))
        rows = np.flatnonzero(slots < size)
        for kept, new in zip(self._kept, arrays, strict=True):
            kept[slots[rows]] = new[rows]

    def sample(self, count: int) -> Arrays:
        rows = self._rng.integers(min(self._offered, len(self._kept[0])), size=count)
        return [array[rows] for array in self._kept]


class Airl(ActorCritic):
    """One gradient holds both the policy's step and the discriminator's."""

    def __init__(self, network: Network, config: Config, seat: Seat) -> None:
        super().__init__(network, config, seat)
        self._demos, self._reward = chosen(seat.demos), chosen(network.reward)
        self._endings = float(self._demos.terminated.mean())
        self._past = Reservoir(self._rng)
        self._expert_monitor = ObservationMonitor(network.observations, self._rng)

    def use(self, statistics: Statistics) -> None:
        super().use(statistics)
        self._expert_monitor.set_statistics(statistics)

    def measure(self, rollout: Rollout, *, wanted: bool, sampling_rate: float = 1.0) -> Statistics:
        """First of all, put the learned reward in the place of the environment's."""
        inputs, action = self.network.inputs, rollout.flat_actions()
        rollout.terminated = rollout.terminated & rollout.ended  # demonstrations show no lost life
        g = self._reward.raw(inputs(concatenate(rollout.observations[:-1])), action)
        log_p = self._compute_behavior_log_probability(action, rollout.flat_mask())
        reward = g - log_p - self._reward.levels()[0]
        rollout.reward = reward.reshape(rollout.real.shape).astype(float) * rollout.real
        statistics = super().measure(rollout, wanted=wanted, sampling_rate=sampling_rate)
        if statistics and self._config.normalize_observations:  # else the expert's may be clipped
            rows = self._rng.integers(len(self._demos), size=16 if inputs.images else log_p.size)
            expert_statistics = self._expert_monitor.compute_statistics(
                [self._demos.seen_at(rows)], np.ones(len(rows), bool), is_sampled=True
            )
            statistics = merge(statistics, expert_statistics)
        return statistics

    def learn(self, rollout: Rollout, step: int) -> dict[str, float]:
        figures = super().learn(rollout, step)
        if self.network.actions.real_count:
            self._clone(rollout.real.size)
        played = self._played(rollout)
        self._past.add(played)
        count = len(played[0])
        fresh = self._rng.permutation(count)[: (count + 1) // 2]
        sides = (
            self._shown(count),
            [x[fresh] for x in played],
            self._past.sample(count - len(fresh)),
        )
        figures["learned_reward"] = float(rollout.reward[rollout.real].mean())
        return figures | self.discriminate(Steps.of(concatenate(sides)))

    def discriminate(self, steps: Steps) -> dict[str, float]:
        """Descend the cross-entropy. Half of `steps` is the expert's, then a quarter fresh."""
        network, count = self.network, len(steps.terminated) // 2
        inputs = network.inputs(concatenate([steps.before, steps.after]))
        features = network.encoder.forward([x[: 2 * count] for x in inputs])
        outputs = network.policy_head.outputs(features)
        log_p = self._distribution.compute_log_probability(outputs, steps.action, steps.mask)
        g, h, backward = self._reward.traced(inputs, steps.action)
        discount = self._gamma * ~steps.terminated
        logit = g + discount * h[2 * count :] - h[: 2 * count] - log_p
        label = np.repeat([1 - SMOOTHING, SMOOTHING], count)
        at_logit = (_sigmoid(logit) - label) / count

        # Each termination stands for one step in the absorbing state.
        absorbing, usual = self._reward.levels()
        endings = np.array([self._endings, steps.terminated[count:].mean() + LEAST_ENDINGS])
        at_absorbing = endings @ (_sigmoid(absorbing) - ENDING_LABELS)
        fresh = log_p[count : count + (count + 1) // 2]
        at_usual = SMOOTHING * np.tanh(usual - fresh.mean())  # small: it is only a gauge
        at_h = np.concatenate([-at_logit, discount * at_logit])
        backward(at_logit, at_h, np.array([at_absorbing, at_usual]))
        return {
            "discriminator_loss": float((np.logaddexp(0, logit) - label * logit).mean()),
            "discriminator_accuracy": float(((logit > 0) == (label > 0.5)).mean()),
            "ending_reward": float(absorbing),
        }

    def _clone(self, count: int) -> None:
        """Add cloning's gradient. Noise on real actions seldom hits upon the expert's, and then
        the discriminator is too sure for its reward to point the way."""
        network, rows = self.network, self._rng.integers(len(self._demos), size=count)
        weights = [*network.encoder.parameters(), *network.policy_head.parameters()]
        gradients = [each.grad.numpy() for each in weights if each.grad is not None]
        earlier = [gradient.copy() for gradient in gradients]  # a pass backwards may replace them
        for gradient in gradients:
            gradient.fill(0)
        network.record_features(self._demos.seen_at(rows))
        outputs, backward = network.replay_outputs()
        share = np.full(count, 1 / count, np.float32)
        shown = self._demos.action_at(rows), self._demos.mask_at(rows)
        backward(self._distribution.differentiate(outputs, *shown, share, 0 * share)[2])
        for gradient, before in zip(gradients, earlier, strict=True):
            gradient += before

    def _played(self, rollout: Rollout) -> Arrays:
        seen, rows = concatenate(rollout.observations), np.flatnonzero(rollout.real)
        after = rows + self._count * ~rollout.ended.ravel()[rows]
        facts = rollout.flat_actions(), rollout.flat_mask(), rollout.terminated.ravel()
        return self._picked(seen, *facts, rows, after)

    def _shown(self, count: int) -> Arrays:
        demos, rows = self._demos, self._rng.integers(len(self._demos), size=count)
        after = rows + ~demos.ended[rows]
        return self._picked(demos.seen, demos.action, demos.mask, demos.terminated, rows, after)

    def _picked(
        self,
        seen: Arrays,
        action: Action,
        mask: np.ndarray | None,
        terminated: np.ndarray,
        rows: np.ndarray,
        after: np.ndarray,
    ) -> Arrays:
        """Return the `arrays` of some `Steps`."""
        kinds = [np.empty((len(rows), 0)) if kind is None else kind[rows] for kind in action]
        width = self.network.actions.logit_count
        allowed = np.ones((len(rows), width), bool) if mask is None else mask[rows]
        return [*(x[at] for at in (rows, after) for x in seen), *kinds, allowed, terminated[rows]]


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x / 2)
