"""Where steps come from: the table, or else a call back into Python."""

from collections.abc import Callable

from a3c.baselines.kernels.chance import normal, uniform, weighted
from a3c.baselines.kernels.compiling import inlined
from a3c.baselines.kernels.records import Record, Rules, Truth
from a3c.envs.transitions import Transitions

Ask = Callable[[int, int], None]  # takes a run and an action, or NONE to reset


@inlined
def asked(ask: Ask, answer: Record, index: int, action: int) -> bool:
    """Return whether there is an answer; an exception cannot pass through compiled code."""
    answer.given = False
    ask(index, action)
    return answer.given


@inlined
def first_state(run: Record, truth: Truth) -> int:
    chances = truth.start_chances
    drawn = uniform(run) if len(chances) > 1 else 0.0
    index = truth.start_guide[int(drawn * len(chances))]
    while index < len(chances) - 1 and chances[index] <= drawn:
        index += 1
    return truth.starts[index]


@inlined
def table_step(
    rules: Rules, run: Record, table: Transitions, truth: Truth, index: int, s: int, a: int
) -> tuple[int, float, float]:
    """Return the next state, the reward that is scored, and the one to learn from."""
    states, actions = table.allowed.shape
    row = s * actions + a
    if len(table.successor) > states * actions:  # else each pair has one outcome
        row, end = table.first[row], table.first[row + 1]
        if end - row > 1:
            row = weighted(run, table.probability, row, end)
    reward = truth.arm_means[index, a] if len(truth.arm_means) else table.reward[row]
    if rules.other_rewards and len(truth.true_rewards):
        run.true_score += truth.true_rewards[row]
    if table.noise[s, a] != 0:
        reward += table.noise[s, a] * normal(run)
    learned = truth.learned[row] if rules.other_rewards and len(truth.learned) else reward
    return states if table.terminal[row] else table.successor[row], reward, learned
