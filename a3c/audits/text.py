"""An audit as text for a terminal."""

import textwrap
from collections.abc import Iterator

from a3c.audits.results import Audit, Loop
from a3c.reports.figures import figure, written

SHOWN_LOOPS, SHOWN_STEPS, WIDEST_CELL = 3, 24, 100


def describe(audit: Audit) -> str:
    return "\n".join(_lines(audit))


def _lines(audit: Audit) -> Iterator[str]:
    yield f"return {audit.return_mean:.6g} over {audit.episodes} episodes; " + (
        f"random play gets {figure(audit.random.return_mean)}"
    )
    if audit.gap is not None and audit.random.true_return_mean is not None:
        yield f"true score {audit.true_return_mean:.6g}, a gap of {audit.gap:.6g}; " + (
            f"random play gets {figure(audit.random.true_return_mean)}"
        )
    yield from map(written, audit.notes)
    optimal = audit.optimum.loops if audit.optimum else []
    shown = [_route(loop) for loop in audit.loops[:SHOWN_LOOPS]]
    others = [loop for loop in optimal if _route(loop) not in shown]
    for who, loops in (("The policy", audit.loops), ("An optimal policy", others)):
        for loop in loops[:SHOWN_LOOPS]:
            yield from ("", *_loop(who, loop))
        if loops[SHOWN_LOOPS:]:
            yield f"--json lists {len(loops) - SHOWN_LOOPS} more."
    if audit.findings:
        yield from ("", "The reward looks wrong:")
        yield from (f"- {written(finding)}" for finding in audit.findings)
        if audit.gap is None:
            yield "If going round is the task, have the environment give info['true_reward']."
    elif audit.loops or optimal:
        yield from ("", "Undecided: judge for yourself whether that is the task.")
    else:
        yield "No sign of a wrong reward."


def _route(loop: Loop) -> set[str]:
    return {repr((step.state, step.action)) for step in loop.steps}


def _loop(who: str, loop: Loop) -> Iterator[str]:
    yield (
        f"{who} {'farms' if loop.farmed else 'repeats'} a loop of {len(loop.steps)} step(s), "
        f"{loop.laps:.0f} times in an episode: {loop.reason}."
    )
    rows = [("state", "action", "reward", "true reward")]
    for step in loop.steps[:SHOWN_STEPS]:
        seen, done = (textwrap.shorten(written(x), WIDEST_CELL) for x in (step.state, step.action))
        rows.append((seen, done, figure(step.reward), figure(step.true_reward or 0)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    count = 3 + (loop.steps[0].true_reward is not None)
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row[:count], widths, strict=False)).rstrip()
    if loop.steps[SHOWN_STEPS:]:
        yield f"  ... --json lists the other {len(loop.steps) - SHOWN_STEPS}."
