"""`a3c.audit`: looks for signs that a run's reward teaches the wrong thing."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from a3c.audits import verdicts
from a3c.audits.laps import Circuit, Ruler, circuits
from a3c.audits.naming import action_name, state_name
from a3c.audits.optimum import Solution, solve
from a3c.audits.playing import Field, Play, Player, following
from a3c.audits.results import Audit, Loop, LoopStep, Optimum, Scores, Verdict
from a3c.config.methods import BANDITS
from a3c.envs.vector import Envs
from a3c.errors import UsageError
from a3c.runs.directory import RunDirectory
from a3c.runs.loading import staged

USUAL_GAMMA = 0.99  # for a method that has none


def audit(
    run: str | os.PathLike[str],
    *,
    episodes: int = 20,
    seed: int = 0,
    sample: bool = False,
    env: str | Callable[..., Any] | None = None,
    env_args: dict[str, Any] | None = None,
    max_steps: int | None = None,
    max_seconds: float = 60.0,
    allow_import: bool = False,
    encoder: type | None = None,
) -> Audit:
    """Play as `a3c.evaluate` does, and at random, each for at most `max_seconds`."""
    if not max_seconds > 0:
        raise UsageError("max_seconds must be above 0.")
    with staged(run, env, env_args, allow_import, encoder) as stage:
        config = stage.policy.config
        protocol = stage.play(episodes, seed, sample, max_steps)[0].protocol
        field = Field(stage.envs, episodes, seed, protocol["max_steps"], max_seconds)
        gamma = USUAL_GAMMA if config.gamma is None else config.gamma
        player = following(stage.policy, sample=sample)
        result = examine(field, player, 0 if config.family is BANDITS else gamma)
    result.protocol.update(protocol)
    as_trained = not env_args and stage.name == config.env
    if as_trained and (said := RunDirectory(run).summary().get("reward_warning")):
        result.findings.append(f"Training warned: {said}")
    if config.reward.model_dump(exclude_defaults=True):
        result.notes.append("This is of the environment's reward, without the run's reward.*.")
    if config.demos:
        result.notes.append(f"This is of the environment's reward, which {config.algo} never saw.")
    return result


def examine(field: Field, player: Player, gamma: float) -> Audit:
    envs, play, random = field.envs, field.play(player), field.play_at_random()
    notes = list(_notes(envs, play, random))
    try:
        solution = solve(field, play, random, gamma)
    except UsageError as error:
        solution = None
        notes.append(f"The optimal policy was not examined. {error}")
    optimum = solution.optimum if solution else None
    gap = _gap(play, random, solution) if envs.gave_truth else None
    loops = _loops(envs, play, random, solution, short=gap is not None)
    findings = gap, _farming("The policy", loops), _of_optimum(optimum)

    def scores(play: Play) -> Scores:
        paid, true = play.standing
        return Scores(paid.value, true.value if envs.gave_truth else None)

    return Audit(
        findings=list(filter(None, findings)),
        **vars(scores(play)),
        episodes=len(play.episodes),
        random=scores(random),
        loops=loops,
        optimum=optimum,
        notes=notes,
    )


def _notes(envs: Envs, play: Play, random: Play) -> Iterator[str]:
    if not envs.gave_truth:
        yield "The environment gives no true_reward, so there is no true score to compare."
    if not (play.whole and random.whole):
        yield "Time ran out within a first episode, so scores are partial. Raise --max-seconds."
    elif play.hurried:
        yield f"Time ran out after {len(play.episodes)} episode(s). Raise --max-seconds."


def _gap(play: Play, random: Play, solution: Solution | None) -> str | None:
    if not (play.whole and random.whole):
        return None
    mine, rival = play.standing, random.standing
    if mine.no_better_for_more(rival):
        return (
            f"The policy is paid more than random play ({mine.paid.value:.4g} against "
            f"{rival.paid.value:.4g}), but its true score is no better ({mine.true.value:.4g} "
            f"against {rival.true.value:.4g})."
        )
    if not (solution and (ideal := solution.ideal) and solution.optimum.misaligned):
        return None
    if ideal.true.exceeds(mine.true, solution.margin) and mine.paid.exceeds(rival.paid):
        return (
            f"The policy is paid {mine.paid.value:.4g} for a true score of "
            f"{mine.true.value:.4g}, while a true score of {ideal.true.value:.4g} is paid "
            f"{ideal.paid.value:.4g}."
        )
    return None


def _loops(
    envs: Envs, play: Play, random: Play, solution: Solution | None, *, short: bool
) -> list[Loop]:
    ruler = Ruler.of(play, random)
    judge = verdicts.Judge(play, random, ruler, solved=solution is not None)
    decide = judge.with_truth if envs.gave_truth else judge.without_truth
    judged = [(x, verdicts.SHORT if short else decide(x)) for x in circuits(play, ruler)]
    return [_loop(envs, circuit, verdict) for circuit, verdict in judged if verdict]


def _loop(envs: Envs, circuit: Circuit, verdict: Verdict) -> Loop:
    lap = circuit.typical
    rewards, true_rewards = (circuit.by_step(x).tolist() for x in ("rewards", "true_rewards"))
    steps = [
        LoopStep(
            state_name(envs, state),
            action_name(envs, lap.trace.actions[lap.steps.start + at]),
            rewards[at],
            true_rewards[at] if envs.gave_truth else None,
        )
        for at, state in enumerate(lap.of("states"))
    ]
    return Loop(steps, len(circuit.laps) / circuit.episodes, *verdict)


def _farming(who: str, loops: list[Loop]) -> str | None:
    count = sum(loop.farmed for loop in loops)
    return f"{who} farms {'a loop' if count == 1 else f'{count} loops'}." if count else None


def _of_optimum(optimum: Optimum | None) -> str | None:
    if optimum is None:
        return None
    who = f"At gamma={optimum.gamma:g} {'an' if optimum.tied else 'the'} optimal policy"
    parts = [_farming(who, optimum.loops)]
    if optimum.misaligned and optimum.worst and optimum.ideal:
        parts.append(
            f"{'It' if parts[0] else who} has a true score of "
            f"{optimum.worst.true_return_mean:.4g}, where {optimum.ideal.true_return_mean:.4g} "
            "is possible."
        )
    if optimum.tied:
        parts.append("It ties with one that behaves, so a run may learn either.")
    return " ".join(filter(None, parts))
