"""Which settings a tabular or bandit job reads, and their automatic values."""

from operator import attrgetter

from a3c.config import reading, tables
from a3c.config.defaults import filled
from a3c.config.settings import Config
from a3c.config.tables import BINS, PREDICTING
from a3c.errors import UsageError

# What the stored tables and random streams depend on, beside what every method keeps.
_KEPT = f"""seed runs gamma exploration init_from bandit.initial bandit.ucb
    table.initial table.tolerance table.compiled {BINS}"""


def in_force(config: Config, stored: Config | None) -> Config:
    """Fill in the automatic settings, and refuse any that the method would ignore."""
    if stored:
        before, after = (
            {key: attrgetter(key)(c) for key in _KEPT.split()} for c in (stored, config)
        )
        if isinstance(after["table.bins"], int) and before["table.bins"]:
            after["table.bins"] = [after["table.bins"]] * len(before["table.bins"])
        before["by episodes"], after["by episodes"] = (
            bool(c.table.episodes) for c in (stored, config)
        )
        if changes := reading.differences(before, after):
            raise UsageError(f"A resumed run keeps what its tables rest on ({'; '.join(changes)}).")
    automatic = tables.automatic(config.algo, config.exploration)
    if config.bandit.ucb:
        automatic["bandit.epsilon"] = 0.0
    _refuse_unread(config, tables.read_by(config.algo, config.exploration))
    _check(config)
    return filled(config, automatic).model_copy(update={"lr_schedule": "constant"})


def _refuse_unread(config: Config, read: set[str]) -> None:
    changed = reading.differences(Config(env="").model_dump(), config.model_dump())
    keys = [change.partition(":")[0] for change in changed]
    unread = [key for key in keys if key not in read and key.partition(".")[0] not in read]
    if config.lr_schedule == "linear" and "lr_schedule" in config.model_fields_set:
        unread.append("lr_schedule=linear")
    if config.workers == 0 and "workers" in unread:  # planning does stay in this process
        unread.remove("workers")
    if unread:
        explores = "exploration" in config.method.settings
        rule = f" with exploration={config.exploration}" if explores else ""
        raise UsageError(f"algo={config.algo}{rule} has no use for {', '.join(unread)}.")


def _check(config: Config) -> None:
    most = 10 if config.algo == "gradient-bandit" else 1
    if config.lr is not None and not 0 < config.lr <= most:
        raise UsageError(f"algo={config.algo} needs lr above 0 and at most {most}.")
    if config.stop_return is not None and config.runs > 1:
        raise UsageError("stop_return judges one policy, so it needs runs=1.")
    if config.stop_return is not None and config.algo in PREDICTING:
        raise UsageError(f"algo={config.algo} does not improve its policy; leave out stop_return.")
    if config.threads > 1:
        raise UsageError("A table has no use for threads; `workers` share the `runs`.")
