"""The records that kernels read and write. All of a run's state is in them."""

from typing import Any, NamedTuple

import numpy as np

Record = Any  # a row of one of the arrays below, whose fields Numba offers as attributes

Q_LEARNING, DOUBLE_Q, SARSA, EXPECTED_SARSA, MONTE_CARLO, TD0, MC_PREDICTION, BANDIT = range(8)
GRADIENT = 8
UNIFORM, EPSILON_GREEDY, BOLTZMANN, UTILITY, VDBE, VDBE_SOFTMAX, UCB = range(7)
# From COUNTER on, a rule needs the learned model.
COUNTER, ATTENTION, RECENCY = range(7, 10)

NONE = -1
RECENT = 100  # episodes that a summary averages
LONGEST_TRACE = 10_000  # steps after which Monte Carlo learns from an episode that goes on
# The columns of a point of the curves. EXTRA depends on the method.
RETURN, EXTRA, STEPS, EPISODES, LENGTH, REWARD, TRUE_RETURN = range(7)
FIGURES, FIGURES_OF_PULLS = 7, 2


def _record(**names: str) -> np.dtype[Any]:
    """Each keyword is a type, and lists its fields."""
    fields = [(name, kind) for kind, listed in names.items() for name in listed.split()]
    return np.dtype(fields, align=True)


RUN = _record(
    u8="random",
    f8="""attention score
        waiting_reward
        new_return new_length new_reward new_extra last_return last_length
        true_score new_true last_true""",
    i8="""steps episodes length longest state
        waiting_state waiting_action
        new_steps new_episodes points traced outcomes pairs_seen""",
    bool="gave_truth",
    # waiting: a step that SARSA learns from once the next action is known. new: since a point.
)
# Double Q-learning's tables are value + spread and value - spread. `outcome` heads a list.
PAIR = _record(f8="value spread", i8="updates", i4="outcome", bool="allowed traced")
# `count` is as of the step `seen`. A gradient bandit keeps its baseline in `value`.
# `best` is the highest value of its `allowed` pairs, which `ties` of them have, `leader` first.
STATE = _record(
    f8="best value count change epsilon", i8="updates seen", u2="leader ties allowed", bool="traced"
)
# The learned model. Apart from it, `pair` of row i is the i-th pair that was ever tried.
OUTCOME = _record(f8="reward", i8="count", i4="successor next pair")
TRACED = _record(f8="reward", i4="state action", bool="first")
EPISODE = _record(f8="score true_score", i8="length")
# The fields that only `true_reward` fills. A checkpoint may lack them.
OF_TRUTH = "true_score", "new_true", "last_true", "gave_truth"
# What the environment answered, if it is stepped in Python. `late`: the time for this slice is up.
ANSWER = _record(f8="reward learned", i8="state", bool="cut given late")


class Rules(NamedTuple):
    """The settings. One that the method lacks is 0."""

    method: int
    rule: int
    stepped: bool
    modelled: bool
    rehearsals: int
    decay: float
    other_rewards: bool  # a step may have a true one, or one to learn from, beside its own
    by_episodes: bool
    most_steps: int
    time_limit: int
    gamma: float
    lr: float
    epsilon: float
    temperature: float
    exploitation: float
    error_weight: float
    sigma: float
    ucb: float
    baseline: bool


class Memory(NamedTuple):
    """Runs come first in every array. The state after the last stands for an episode's end."""

    runs: np.ndarray  # RUN
    pairs: np.ndarray  # PAIR [S + 1, A]
    states: np.ndarray  # STATE [S + 1]
    recent: np.ndarray  # EPISODE [RECENT]
    model: np.ndarray  # OUTCOME [any]
    trace: np.ndarray  # TRACED [any]
    points: np.ndarray  # [any, FIGURES]: those that wait for the other runs'


class Truth(NamedTuple):
    """What is known beside the transitions. An array is empty where nothing is."""

    starts: np.ndarray  # the states where episodes begin
    start_chances: np.ndarray  # cumulative
    start_guide: np.ndarray  # where to search them from, for a draw above i / their number
    arm_means: np.ndarray  # [runs, A]: each run's own bandit
    values: np.ndarray  # [S]: of the policy that is predicted; NaN where it never comes
    true_rewards: np.ndarray  # [outcomes]
    learned: np.ndarray  # [outcomes]: the rewards to learn from, if they are not the table's
