"""Distributed asynchronous actor-critic on Ray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from a3c.errors import EnvError, Error, TrainingError, UsageError
from a3c.importing import uncollected
from a3c.random_state import preserve_random_state

if TYPE_CHECKING:
    from a3c.agents.evaluation import Evaluation
    from a3c.agents.policy import Policy
    from a3c.audits.auditing import audit
    from a3c.audits.results import Audit
    from a3c.config.settings import Config
    from a3c.envs.source import env_index
    from a3c.reports.page import report
    from a3c.rewards.learned import load_reward
    from a3c.runs.loading import evaluate, load
    from a3c.runs.rules import rules
    from a3c.serving.client import Client
    from a3c.serving.export import export
    from a3c.serving.record import record
    from a3c.serving.server import serve
    from a3c.sweeps.ranking import Sweep
    from a3c.sweeps.sweeping import sweep
    from a3c.training import Run, train

__all__ = [
    "Audit",
    "Client",
    "Config",
    "EnvError",
    "Error",
    "Evaluation",
    "Policy",
    "Run",
    "Sweep",
    "TrainingError",
    "UsageError",
    "audit",
    "env_index",
    "evaluate",
    "export",
    "load",
    "load_reward",
    "record",
    "report",
    "rules",
    "serve",
    "sweep",
    "train",
]

# Imported on use, so that `import a3c` costs nothing.
_HOMES = {
    "Audit": "audits.results",
    "Client": "serving.client",
    "Config": "config.settings",
    "Evaluation": "agents.evaluation",
    "Policy": "agents.policy",
    "Run": "training",
    "Sweep": "sweeps.ranking",
    "audit": "audits.auditing",
    "env_index": "envs.source",
    "evaluate": "runs.loading",
    "export": "serving.export",
    "load": "runs.loading",
    "load_reward": "rewards.learned",
    "record": "serving.record",
    "report": "reports.page",
    "rules": "runs.rules",
    "serve": "serving.server",
    "sweep": "sweeps.sweeping",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'a3c' has no attribute '{name}'")
    with uncollected(), preserve_random_state():
        return getattr(import_module(f"a3c.{_HOMES[name]}"), name)
