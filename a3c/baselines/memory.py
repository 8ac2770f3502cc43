"""Makes, grows and stores the arrays that hold every run's state."""

import numpy as np

from a3c.baselines.kernels import records as r
from a3c.baselines.kernels.records import Memory
from a3c.config.settings import Config
from a3c.config.tables import PREDICTING
from a3c.errors import TrainingError, UsageError
from a3c.models.table import FORBIDDEN, Table

MOST_BYTES = 2**31


def blank(config: Config, shape: tuple[int, int], earlier: Table | None, figures: int) -> Memory:
    runs, (states, actions) = config.runs, shape
    kinds = [
        ((), r.RUN),
        ((states + 1, actions), r.PAIR),
        ((states + 1,), r.STATE),
        ((r.RECENT,), r.EPISODE),
        ((1,), r.OUTCOME),
        ((1,), r.TRACED),
        ((0, figures), np.dtype(float)),
    ]
    size = runs * sum(int(np.prod(each)) * kind.itemsize for each, kind in kinds)
    if size > MOST_BYTES:
        raise UsageError(
            f"runs={runs} of {states:,} states and {actions:,} actions need {size / 2**30:,.1f} "
            f"GiB; the limit is {MOST_BYTES // 2**30}."
        )
    memory = Memory(*(np.zeros((runs, *each), kind) for each, kind in kinds))
    # A run's stream depends on the seed and its own number, not on how many there are.
    memory.runs["random"] = np.random.SeedSequence(config.seed).generate_state(runs, np.uint64)
    memory.runs["attention"] = 0.5
    memory.runs["last_return"] = memory.runs["last_length"] = np.nan
    memory.runs["state"] = memory.runs["waiting_state"] = memory.pairs["outcome"] = r.NONE
    memory.pairs["allowed"], memory.states["epsilon"] = True, 1

    initial = config.table.initial or config.bandit.initial
    values = memory.pairs["value"][:, :-1]
    if config.algo in PREDICTING:  # the pairs only hold the policy
        memory.states["value"][:, :-1] = initial
        if earlier:
            values[:, np.arange(states), earlier.scores.argmax(1)] = 1
    else:
        values[:] = initial
        if earlier:
            np.copyto(values, earlier.scores, where=earlier.scores > FORBIDDEN)
    return memory


def resized(array: np.ndarray, length: int) -> np.ndarray:
    """Cut or pad each run's part."""
    if array.shape[1] == length:
        return array
    new = np.zeros((len(array), length, *array.shape[2:]), array.dtype)
    kept = min(length, array.shape[1])
    # As bytes, since NumPy would copy records field by field.
    new.view(np.uint8)[:, : kept * new.itemsize] = array.view(np.uint8)[:, : kept * new.itemsize]
    return new


def with_room(memory: Memory) -> Memory:
    """Grow the model and the trace where a run has filled its own."""
    for name, field in (("model", "outcomes"), ("trace", "traced")):
        array = getattr(memory, name)
        if memory.runs[field].max() == array.shape[1]:
            length = max(64, 2 * array.shape[1])
            if len(array) * length * array.itemsize > MOST_BYTES:
                raise TrainingError(f"The runs' {name}s need over {MOST_BYTES // 2**30} GiB.")
            memory = memory._replace(**{name: resized(array, length)})
    return memory


def drop_episodes(memory: Memory) -> None:
    """Forget the episodes under way, whose environments are gone."""
    memory.runs["state"] = memory.runs["waiting_state"] = r.NONE
    memory.runs["score"] = memory.runs["length"] = memory.runs["traced"] = 0
    memory.runs["true_score"] = 0
    memory.pairs["traced"] = memory.states["traced"] = False


def to_tensors(memory: Memory) -> dict[str, np.ndarray]:
    return {
        f"{name}/{field}": array[field] if field else array
        for name, array in memory._asdict().items()
        for field in array.dtype.names or [""]
        if field not in r.OF_TRUTH or memory.runs["gave_truth"].any()
    }


def from_tensors(tensors: dict[str, np.ndarray], like: Memory) -> Memory:
    """Kernels check no index, and a run may come from a stranger: so they are checked here."""
    arrays = {}
    try:
        for name, array in like._asdict().items():
            fields = array.dtype.names or [""]
            shape = list(array.shape)
            if name in ("model", "trace", "points"):
                shape[1] = tensors[f"{name}/{fields[0]}"].shape[1]
            arrays[name] = array = np.zeros(shape, array.dtype)
            for field in fields:
                if not field:  # older points lack the last column
                    array[..., : tensors[f"{name}/"].shape[2]] = tensors[f"{name}/"]
                elif field not in r.OF_TRUTH or f"{name}/{field}" in tensors:
                    array[field] = tensors[f"{name}/{field}"]
        sound = _within_bounds(memory := Memory(**arrays))
    except LookupError, ValueError:
        sound = False
    if not sound:
        raise UsageError("The checkpoint's tables do not fit its settings.")
    return memory


def _within_bounds(memory: Memory) -> bool:
    runs, model, trace = memory.runs, memory.model, memory.trace
    _, states, actions = memory.pairs.shape
    outcomes = model.shape[1]
    ranges = [
        (runs["state"], r.NONE, states),
        (runs["waiting_state"], r.NONE, states),
        (runs["waiting_action"], 0, actions),
        (runs["points"], 0, memory.points.shape[1] + 1),
        (runs["traced"], 0, trace.shape[1] + 1),
        (runs["outcomes"], 0, outcomes + 1),
        (runs["pairs_seen"], 0, runs["outcomes"] + 1),
        (memory.pairs["outcome"], r.NONE, outcomes),
        (model["successor"], 0, states),
        (model["next"], r.NONE, outcomes),
        (model["pair"], 0, states * actions),
        (trace["state"], 0, states),
        (trace["action"], 0, actions),
    ]
    return all(((low <= values) & (values < high)).all() for values, low, high in ranges)
