"""What an audit found."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from a3c.runs.divergence import Standing


class Verdict(NamedTuple):
    farmed: bool  # or else undecided: a loop that is cleared gets no verdict
    reason: str


@dataclass(frozen=True)
class LoopStep:
    """What the policy saw and did, and the mean rewards for that."""

    state: Any
    action: Any
    reward: float
    true_reward: float | None


@dataclass(frozen=True)
class Loop:
    steps: list[LoopStep]
    laps: float  # in an episode that has any
    farmed: bool  # false: the audit cannot tell it from the task
    reason: str


@dataclass(frozen=True)
class Scores:
    """Means over episodes."""

    return_mean: float
    true_return_mean: float | None

    @classmethod
    def of(cls, standing: Standing) -> Scores:
        return cls(standing.paid.value, standing.true.value)


@dataclass(frozen=True)
class Optimum:
    """Of the policies that are optimal for the reward at `gamma`."""

    gamma: float
    loops: list[Loop] = field(default_factory=list)
    tied: bool = False  # some of them do what is reported, and some do not
    misaligned: bool = False  # one of them falls well short of the best true score
    worst: Scores | None = None  # the one of them with the lowest true score
    ideal: Scores | None = None  # the policy that is optimal for the true reward

    @property
    def farms(self) -> bool:
        return any(loop.farmed for loop in self.loops)


@dataclass(frozen=True)
class Audit:
    """`findings` names each sign of a wrong reward, and `notes` each check that was left out."""

    findings: list[str]
    return_mean: float
    true_return_mean: float | None
    episodes: int
    random: Scores
    loops: list[Loop]
    optimum: Optimum | None  # None where there is no table to solve
    notes: list[str]
    protocol: dict[str, Any] = field(default_factory=dict)

    @property
    def gap(self) -> float | None:
        return None if self.true_return_mean is None else self.return_mean - self.true_return_mean

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = asdict(self) | {"gap": self.gap}
        if self.optimum:
            found["optimum"]["farms"] = self.optimum.farms
        return found
