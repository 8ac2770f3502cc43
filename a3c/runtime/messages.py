"""What workers, the parameter server and the learner say to each other."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from a3c.config.settings import Config
from a3c.envs.demos import Demos
from a3c.envs.source import EnvSource
from a3c.envs.vector import Episode
from a3c.models.moments import Statistics
from a3c.rewards.curriculum import Stage
from a3c.rewards.shaping import Reward
from a3c.runs.snapshot import Counters
from a3c.runtime.heavy_tails import SQUARE_WINDOW


@dataclass(frozen=True)
class Job:
    """What a process needs to build the environment and the network."""

    config: Config
    source: EnvSource
    encoder: type | None = None
    reward: Reward | None = None
    stages: tuple[Stage, ...] = ()  # of the curriculum, before the task itself
    demos: Demos | None = None

    def list_sources(self) -> list[EnvSource]:
        """Return the environments of the curriculum's stages, then that of the task."""
        return [*(stage.source for stage in self.stages), self.source]


class WorkerId(NamedTuple):
    slot: int  # of a thread: its process's slot times `rollout_threads`, plus its index
    incarnation: int  # rises with each replacement


# Stands in a message for an array that does not travel with it.
ELSEWHERE: Any = True


class Update(NamedTuple):
    """One step of the optimizer, along `scale` times the sum of the gradients since the last."""

    number: int  # from 1
    lr: float
    scale: float
    square_window: float = SQUARE_WINDOW  # updates that the second moment averages over


class Order(NamedTuple):
    """Add these workers' gradients to the sum, each times its weight, then make the update."""

    weights: dict[int, float]  # by slot
    update: Update | None


@dataclass
class Push:
    worker: WorkerId
    sequence: int  # rises with each push, so a repeat is recognised
    version: float  # of the weights behind the gradient
    steps: int
    gradient: np.ndarray | None = None  # None while there are only statistics to report
    norm: float = 0.0
    episodes: list[Episode] = field(default_factory=list)
    statistics: Statistics = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    masked: bool = False  # the environments have given an action mask
    settled: int = 0  # how far in the ledger all shards are known to be
    stage: int = 0  # of the curriculum, in which the episodes were played
    fair: bool = True  # false while they may be only the shortest of their stage
    has_rare_reward: bool = False  # in the gradient's batch
    sample_count: int = 1  # that the gradient is the mean of
    # Only a `Combiner` sets the rest.
    gradient_count: int = 1
    senders: dict[WorkerId, bool] | None = None  # the workers heard from, and whether each pushed
    rejections: list[str] = field(default_factory=list)  # the cause for each gradient left out


@dataclass
class Reply:
    weights: np.ndarray
    version: int
    steps: int
    statistics: Statistics | None  # sent to a worker that brought some, or has none
    orders: list[tuple[int, Order | None]] = field(default_factory=list)  # for the shards
    stage: int = 0
    max_staleness: int = 0
    dismissed: list[WorkerId] = field(default_factory=list)  # among a `Combiner`'s senders


@dataclass
class Status:
    counters: Counters
    finished: bool
    failure: str | None
    seconds: float  # since a worker first got weights
    members: int
    silence: dict[int, float]  # by slot: seconds since a worker last showed life
    contributed: set[int]  # slots whose present worker has pushed
    figures: dict[str, float]  # means since they were last drained
    endangered: bool = False  # the learner may be about to lose the cluster
    outliers: Statistics = field(default_factory=dict)  # their magnitudes, by metric name


class Stop(BaseException):
    """Unwinds a worker: training is over, or it has been replaced."""


class ServerLink(Protocol):
    """The parameter server as a worker sees it. Each call may raise `Stop`."""

    def memory(self, size: int) -> np.ndarray:
        """Return [2, size] zeros, in which to keep the weights and the gradient."""

    def pull(self, worker: WorkerId) -> Reply: ...
    def refresh(self, worker: WorkerId) -> Reply:
        """`pull`, with statistics only if the worker's own may be out of date."""

    def send(self, push: Push) -> None:
        """Return at once. The gradient's memory is in use until the next call returns."""

    def push(self, push: Push) -> Reply:
        """`send`, then `refresh`, in one round trip."""

    def pulse(self, worker: WorkerId) -> None: ...
    def target(self, worker: WorkerId) -> np.ndarray: ...
