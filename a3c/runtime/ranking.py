"""Has checkpoints evaluated, keeps the best, and says when the task is solved."""

import time
from collections.abc import Callable

from a3c.agents.evaluation import Evaluation, solves
from a3c.config.methods import POLICY_GRADIENTS
from a3c.config.settings import Config
from a3c.runs.directory import RunDirectory
from a3c.runs.snapshot import Counters, Snapshot
from a3c.runtime.team import Team

LEAST_SECONDS = 5.0
PROMISING_EPISODES = 20
GLANCE_REST = 0.02  # of the training so far
LARGE_ENTROPY = 0.005  # a bonus that keeps a policy's draws well below its greedy score


class Ranking:
    def __init__(self, team: Team, run: RunDirectory, config: Config) -> None:
        self._team, self._run, self._config = team, run, config
        self.folder: str | None = None  # of the checkpoint being evaluated
        self.solved = False
        self.figures: dict[str, float] = {}  # for the next line of metrics
        self._began = self._ended = self._spent = self._glanced = 0.0
        self._glancing = False

    def affordable(self, seconds: float) -> bool:
        """Whether evaluation is within its share of `seconds` of training."""
        return self.folder is None and self._spent <= self._config.evaluation.share * seconds

    def promising(self, counters: Counters) -> bool:
        """Whether training suggests that a checkpoint would meet `stop_return`.

        Such checks may take half the time, since each may end the run.
        """
        target, mean = self._config.stop_return, counters.return_mean(PROMISING_EPISODES)
        rested = time.monotonic() - self._ended > max(0.5, self._ended - self._began)
        return self.folder is None and rested and None not in (target, mean) and mean >= target  # type: ignore[operator]

    def curious(self, seconds: float) -> bool:
        """Whether to glance at a policy whose training score exploration may be holding down."""
        config, rest = self._config, time.monotonic() - self._ended
        explores = config.family is not POLICY_GRADIENTS or (config.entropy or 0) >= LARGE_ENTROPY
        wanted = config.stop_return is not None and explores
        idle = self.folder is None and not self._glancing
        within_share = self._glanced <= config.evaluation.share * seconds
        return wanted and idle and within_share and rest > max(0.25, GLANCE_REST * seconds)

    def glance(self, snapshot: Snapshot, save: Callable[[Snapshot], str]) -> None:
        """Play until `stop_return` looks out of reach. Only a solution is saved and ranked."""

        def done(result: Evaluation | None) -> None:
            self._glancing, self._ended = False, time.monotonic()
            self._glanced += self._ended - self._began
            if result and solves(result, self._config):
                self._rank(save(snapshot), snapshot.counters.steps, result)

        self._glancing, self._began = True, time.monotonic()
        self._team.evaluate(snapshot, 0, done)

    def begin(self, folder: str, snapshot: Snapshot, seconds: float) -> float:
        """Start an evaluation, and return the time in which it may begin episodes."""

        def done(result: Evaluation | None) -> None:
            self.folder, self._ended = None, time.monotonic()
            self._spent += self._ended - self._began
            if result:
                self._rank(folder, snapshot.counters.steps, result)

        allowed = max(LEAST_SECONDS, self._config.evaluation.share * seconds)
        if self._config.ranked:
            self.folder, self._glancing, self._began = folder, False, time.monotonic()
            self._team.evaluate(snapshot, allowed, done)
        return allowed

    def confirm(self, steps: int) -> None:
        """The policy that solved the task stands, however far training ran while it was played."""
        if best := self._run.best():
            self._run.set_best(best["checkpoint"], best | {"ranked_until": steps})

    def _rank(self, folder: str, steps: int, result: Evaluation) -> None:
        self.figures = {"eval_return_mean": result.return_mean}
        if result.true_return_mean is not None:
            self.figures["eval_true_return_mean"] = result.true_return_mean
        self.solved = solves(result, self._config)
        best = self._run.best()
        if self.solved or best is None or result.return_mean >= best["return_mean"]:
            figures = {"return_mean": result.return_mean, "episodes": result.episodes}
            best = {"checkpoint": folder, "steps": steps, **figures, **result.protocol}
        self._run.set_best(best["checkpoint"], best | {"ranked_until": steps})
