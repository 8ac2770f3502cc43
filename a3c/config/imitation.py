"""What the methods that learn from demonstrations need and refuse."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from a3c.config.settings import Config


def unread(algo: str) -> set[str]:
    """Return the settings of every other method that this one drops from a preset."""
    return {"stop_return", "evaluation"} | ({"gamma"} if algo == "bc" else set())


def check(config: Config) -> None:
    algo, evaluation = f"algo={config.algo}", config.evaluation
    if not config.demos:
        raise ValueError(f"{algo} needs demos=FILE.npz; `a3c record RUN FILE.npz` writes one")
    changed = evaluation.model_dump(exclude={"max_steps"}, exclude_defaults=True)
    refused = [f"evaluation.{key}" for key, value in changed.items() if value]
    if refused := ["stop_return"] * (config.stop_return is not None) + refused:
        raise ValueError(f"{algo} never looks at the reward, so it has no use for {refused[0]}")
    if config.algo == "maxent-irl" and config.init_from:
        raise ValueError(f"{algo} finds the same reward from any start, so it takes no init_from")
    if config.algo == "bc" and config.gamma is not None:
        raise ValueError(f"{algo} has no use for gamma")
