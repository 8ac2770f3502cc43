"""The settings, as the tuple that the kernels read."""

from a3c.baselines.kernels import records as r
from a3c.config.settings import Config
from a3c.config.tables import PREDICTING

_METHODS = {
    "q-learning": r.Q_LEARNING,
    "dyna-q": r.Q_LEARNING,
    "double-q": r.DOUBLE_Q,
    "sarsa": r.SARSA,
    "expected-sarsa": r.EXPECTED_SARSA,
    "monte-carlo": r.MONTE_CARLO,
    "td0": r.TD0,
    "monte-carlo-prediction": r.MC_PREDICTION,
    "bandit": r.BANDIT,
    "gradient-bandit": r.GRADIENT,
}
_RULES = {
    "uniform": r.UNIFORM,
    "epsilon-greedy": r.EPSILON_GREEDY,
    "boltzmann": r.BOLTZMANN,
    "utility": r.UTILITY,
    "counter": r.COUNTER,
    "counter-decay": r.COUNTER,
    "counter-error": r.COUNTER,
    "selective-attention": r.ATTENTION,
    "recency": r.RECENCY,
    "vdbe": r.VDBE,
    "vdbe-softmax": r.VDBE_SOFTMAX,
}


def rules_of(config: Config, *, stepped: bool, truth: r.Truth, time_limit: int | None) -> r.Rules:
    table, rule = config.table, _rule(config)
    always_draws = rule in (r.UNIFORM, r.BOLTZMANN)
    values = {
        "method": _METHODS[config.algo],
        "rule": rule,
        "gamma": config.gamma,
        "lr": config.lr,
        "epsilon": 1 if always_draws else table.epsilon or config.bandit.epsilon,
        "temperature": table.temperature or 1,
        "exploitation": table.exploitation,
        "decay": table.decay or 1,
        "error_weight": table.error_weight,
        "sigma": table.sigma,
        "ucb": config.bandit.ucb,
        "rehearsals": table.rehearsals,
        "most_steps": min(config.steps or 2**62, 2**62),
        "time_limit": min(time_limit or 0, 2**62),
        "baseline": config.baseline,
        "by_episodes": table.episodes is not None,
        "stepped": stepped,
        "other_rewards": stepped or len(truth.true_rewards) or len(truth.learned),
        "modelled": config.algo == "dyna-q" or rule >= r.COUNTER,
    }
    # Each of its declared type, or Numba would compile once for every mix of types.
    return r.Rules(
        **{name: kind(values[name] or 0) for name, kind in r.Rules.__annotations__.items()}
    )


def _rule(config: Config) -> int:
    if config.algo in PREDICTING:
        return r.EPSILON_GREEDY if config.init_from else r.UNIFORM
    if config.algo == "gradient-bandit":
        return r.BOLTZMANN
    return r.UCB if config.bandit.ucb else _RULES[config.exploration]
