"""The methods, and where the code of each is. It is named, not imported: much of it is heavy."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Family:
    """Methods that train in one way, and whose policies are of one kind."""

    name: str
    model: str | None  # a `Model`; None if a run has no policy to load
    engine: str = "a3c.runtime.training:train"


@dataclass(frozen=True)
class Method:
    family: Family
    description: str
    agent: str = ""  # an `Agent`, for the engine of workers and a parameter server
    settings: set[str] = field(default_factory=set)  # those that some other method refuses
    spaces: str = "any"  # see a3c/envs/fit.py
    memory: bool = False
    plays: bool = True  # else it learns from demonstrations alone
    learns_reward: bool = False

    @property
    def foreign(self) -> set[str]:
        """The settings that only other methods have."""
        return OWN_SETTINGS - self.settings


POLICY_GRADIENTS = Family("Policy gradients", "a3c.models.network:Network")
VALUES = Family("Value methods", "a3c.models.q_network:QNetwork")
FUZZY = Family("Fuzzy control", "a3c.models.fuzzy:FuzzyNetwork")
IMITATION = Family("Imitation", POLICY_GRADIENTS.model)
_TABLE, _LIGHT = "a3c.models.table:Table", "a3c.baselines.training:train"
TABLES = Family("Tabular learning", _TABLE, _LIGHT)
PLANNING = Family("Planning", _TABLE, _LIGHT)
BANDITS = Family("Bandits", _TABLE, _LIGHT)
RLLIB = Family("RLlib's, for comparison", None, "a3c.baselines.rllib:train")


GRADIENTS = {"envs_per_worker", "rollout", "synchronous", "shards", "max_staleness", "env_timeout"}
GRADIENTS |= {"optimizer", "optimizer_epsilon", "momentum", "max_grad_norm", "restarts_per_minute"}
GRADIENTS |= {"normalize_observations", "normalize_rewards", "device"}
BATCH_PLAN = {"rollout_threads", "envs_per_update", "gradients_per_update", "refresh_weights"}
BATCH_PLAN |= {"stagger_episodes"}
GRADIENTS |= BATCH_PLAN | {"planned"}
CRITIC = GRADIENTS | {"value_weight", "normalize_advantages"}
POLICY = CRITIC | {"entropy", "entropy_schedule", "policy_step"}
ACTOR_CRITIC = POLICY | {"gae_lambda"}
_THEIRS = ACTOR_CRITIC - {"policy_step", "device", "planned"} - BATCH_PLAN | {"rllib"}
SPARSE = {"reward", "curriculum"}


def _actor_critic(description: str) -> Method:
    agent = "a3c.agents.actor_critic:ActorCritic"
    own = ACTOR_CRITIC | SPARSE | {"auxiliary"}
    return Method(POLICY_GRADIENTS, description, agent, own, memory=True)


def _value(description: str, agent: str) -> Method:
    own = SPARSE | ({"q", "replay"} if agent == "dqn:DQN" else {"q"})
    return Method(VALUES, description, f"a3c.agents.{agent}", GRADIENTS | own, "one choice")


def _light(family: Family, description: str, *settings: str) -> Method:
    spaces = "bandit" if family is BANDITS else "table"
    own = {"runs", "table", *settings}
    if family is not BANDITS:  # a curriculum is for those that learn to act from episodes
        own |= SPARSE if "exploration" in own else {"reward"}
    return Method(family, description, settings=own, spaces=spaces)


METHODS = {
    "a3c": _actor_critic("advantage actor-critic; no worker waits for another"),
    "a2c": _actor_critic("the same, averaging one gradient from each worker; repeatable"),
    "reinforce": Method(
        POLICY_GRADIENTS,
        "the return of whole episodes, less a learned baseline unless baseline=false",
        "a3c.agents.reinforce:Reinforce",
        POLICY | SPARSE | {"baseline"},
    ),
    "q-actor-critic": Method(
        POLICY_GRADIENTS,
        "the policy follows Q(s, a), which SARSA learns",
        "a3c.agents.q_actor_critic:QActorCritic",
        ACTOR_CRITIC | SPARSE,
        "one choice",
    ),
    "dqn": _value("Q-learning from a replay, with a target network", "dqn:DQN"),
    "double-dqn": _value("DQN; one network picks the next action, the other values it", "dqn:DQN"),
    "dueling-dqn": _value("DQN with Q = V + A - mean(A)", "dqn:DQN"),
    "async-q": _value("one-step Q-learning with no replay", "async_q:AsyncQ"),
    "async-n-step-q": _value("the same, with returns to the rollout's end", "async_q:AsyncQ"),
    "async-sarsa": _value("one-step SARSA with no replay", "async_sarsa:AsyncSarsa"),
    "garic": Method(
        FUZZY,
        "tunes fuzzy rules that you can write and read",
        "a3c.agents.garic:Garic",
        CRITIC - {"device"} | SPARSE | {"gae_lambda", "garic"},
        "fuzzy",
    ),
    "bc": Method(
        IMITATION,
        "clones the actions of demonstrations, and never plays",
        "a3c.agents.bc:BehaviourCloning",
        GRADIENTS - {"normalize_rewards"} | {"demos"},
        memory=True,
        plays=False,
    ),
    "airl": Method(
        IMITATION,
        "learns a reward that tells demonstrations from its own play, and a policy for it",
        "a3c.agents.airl:Airl",
        ACTOR_CRITIC | {"demos"},
        learns_reward=True,
    ),
    "q-learning": _light(TABLES, "learns the greedy policy's values", "exploration"),
    "double-q": _light(TABLES, "Q-learning with two tables, against overestimates", "exploration"),
    "sarsa": _light(TABLES, "learns the exploring policy's values", "exploration"),
    "expected-sarsa": _light(TABLES, "SARSA, averaging over the next action", "exploration"),
    "monte-carlo": _light(TABLES, "control from the returns of whole episodes", "exploration"),
    "dyna-q": _light(TABLES, "Q-learning that also rehearses on a learned model", "exploration"),
    "td0": _light(TABLES, "predicts a fixed policy's values, step by step"),
    "monte-carlo-prediction": _light(TABLES, "the same, from whole episodes"),
    "policy-evaluation": _light(PLANNING, "a fixed policy's exact values"),
    "policy-iteration": _light(PLANNING, "evaluates and improves a policy in turn"),
    "value-iteration": _light(PLANNING, "sweeps to the optimal values"),
    "maxent-irl": Method(
        PLANNING,
        "finds the reward that best explains demonstrations, and its optimal policy",
        settings={"demos"},
        spaces="table",
        plays=False,
        learns_reward=True,
    ),
    "bandit": _light(BANDITS, "action values, with epsilon-greedy, optimism or UCB", "bandit"),
    "gradient-bandit": _light(BANDITS, "preferences, with or without a baseline", "baseline"),
    "ppo": Method(RLLIB, "proximal policy optimisation", settings=_THEIRS),
    "appo": Method(RLLIB, "asynchronous PPO", settings=_THEIRS),
    "impala": Method(RLLIB, "actor-critic with V-trace", settings=_THEIRS),
}

OWN_SETTINGS = {key for method in METHODS.values() for key in method.settings}
