"""Every setting, typed. `None` in a field marked automatic means: choose it for me."""

import difflib
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from a3c.config import imitation
from a3c.config.garic import GaricConfig
from a3c.config.methods import METHODS, Family, Method
from a3c.config.q import NAMED_FOR, QConfig, ReplayConfig
from a3c.config.sections import Float, Int, Location, Section, chosen
from a3c.config.sparse import AuxiliaryConfig, CurriculumConfig, RewardConfig
from a3c.config.tables import BanditConfig, Exploration, TableConfig
from a3c.errors import suggest


class ModelConfig(Section):
    encoder: str = Field(
        "auto", description="`auto`, `mlp`, `a3c` (Mnih 2016), `nature` (Mnih 2015), `module:Class`"
    )
    hidden: list[Annotated[Int, Field(ge=1, le=16384)]] = Field(
        [64, 64], min_length=1, max_length=32, description="Widths of the layers that read vectors"
    )
    activation: Literal["tanh", "relu"] = Field(
        "tanh", description="Activation of those layers; image layers use ReLU"
    )
    memory: Literal["none", "lstm"] = Field("none", description="Memory within an episode")
    memory_size: Int = Field(64, ge=1, le=4096, description="Width of the LSTM")
    channels: Literal["auto", "first", "last"] = Field(
        "auto", description="Where an image has its channels; `auto` takes the shorter end"
    )
    deep: bool | None = Field(
        None, description="Automatic: `auto` ends with a convolution of 64 filters, on images"
    )
    scale_pixels: bool | None = Field(
        None, description="Automatic: each pixel is scaled by its own deviation, not the image's"
    )
    ignore: list[str] = Field([], description="Keys of a Dict observation to leave out")
    initial_std: Float = Field(
        0.25, gt=0, description="First noise on continuous actions, whose range counts as -1 to 1"
    )


class AtariConfig(Section):
    size: Int = Field(42, ge=16, le=210, description="Side of the grey, square frames")
    noops: Int = Field(30, ge=0, le=1000, description="Most idle frames at the start of a game")
    clip_rewards: bool = Field(True, description="Learn from the reward's sign; scores stay raw")
    cut_lives: bool = Field(
        True, description="End the learned return, not the game, at a lost life"
    )
    fire: bool = Field(True, description="Press FIRE at the start and after a lost life")


class EvaluationConfig(Section):
    episodes: Int = Field(
        20, ge=0, le=100_000, description="Episodes that rank a checkpoint; 0 turns ranking off"
    )
    share: Float = Field(0.1, gt=0, le=1, description="Most of the run's time spent on ranking")
    max_steps: Int | None = Field(
        None, ge=1, description="Automatic: where to cut an episode that does not end"
    )


class Resources(Section):
    """Any further key is a Ray custom resource."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Float, Field(gt=0)]]

    cpus: Float | None = Field(
        None, ge=0, description="Automatic: 1, or a share if there are more workers than local CPUs"
    )
    memory: Int = Field(0, ge=0, description="Bytes that Ray reserves")

    @model_validator(mode="after")
    def _check_names(self) -> Resources:
        for name in (self.model_extra or {}).keys() - {"GPU"}:
            if near := difflib.get_close_matches(name.lower(), ["cpus", "memory", "gpu"], 1, 0.8):
                meant = near[0].replace("gpu", "GPU")
                raise ValueError(f"'{name}' looks like a slip. Did you mean '{meant}'?")
        return self


class Config(Section):
    """The settings of one run."""

    env: str = Field(description="A Gymnasium id, `module:id` or `module:Class`")
    env_args: dict[str, Any] = Field({}, description="Keywords for the environment")
    algo: str = Field("a3c", description="The method; `a3c list` shows them")
    seed: Int = Field(0, ge=0, lt=2**63, description="Seed of weights, environments and sampling")
    init_from: Location = Field(None, description="A run whose policy starts this one")
    demos: Location = Field(
        None, description="A file or directory of demonstrations, for `bc`, `airl` and `maxent-irl`"
    )

    steps: Int | None = Field(1_000_000, ge=1, description="Agent steps in all")
    stop_return: Float | None = Field(None, description="Stop once the saved policy scores this")
    max_seconds: Float | None = Field(None, gt=0, description="Training time of this invocation")

    workers: Int | None = Field(
        None, ge=0, le=4096, description="Automatic: up to one per CPU; 0 trains in this process"
    )
    envs_per_worker: Int | None = Field(
        None, ge=1, le=65536, description="Automatic: environments of each worker"
    )
    rollout: Int | None = Field(
        None, ge=1, le=100_000, description="Automatic: steps of each environment per gradient"
    )
    rollout_threads: Int | None = Field(
        None, ge=1, le=256, description="Automatic: threads that share a worker's environments"
    )
    envs_per_update: Int | None = Field(
        None, ge=1, le=65536, description="Automatic: environments whose rollouts make up an update"
    )
    gradients_per_update: Int | None = Field(
        None, ge=1, le=100_000, description="Automatic: gradients that the server averages"
    )
    refresh_weights: bool | None = Field(
        None,
        description="Automatic: take each gradient at the newest weights",
    )
    stagger_episodes: bool | None = Field(
        None, description="Automatic: truncate one episode of each environment, to offset them"
    )
    synchronous: bool | None = Field(
        None, description="Automatic: average one gradient from each worker, as `a2c` does"
    )
    resources: Resources = Field(default_factory=Resources)
    shards: Int | None = Field(
        None, ge=1, le=64, description="Automatic: actors that share the weights; 1 for none"
    )
    wait_seconds: Float = Field(
        30, ge=0, description="Wait for room on a cluster; raise it for an autoscaler"
    )
    device: Literal["cpu", "cuda"] = Field("cpu", description="Where workers run their encoders")
    threads: Int = Field(1, ge=1, le=256, description="Maths threads of each process")

    optimizer: Literal["adam", "soap", "natural", "rmsprop"] | None = Field(
        None, description="Automatic: `adam`, `soap`, `natural`, or the A3C paper's `rmsprop`"
    )
    optimizer_epsilon: Float | None = Field(
        None, gt=0, description="Automatic: guards the optimiser's division"
    )
    momentum: Float | None = Field(None, ge=0, lt=1, description="Automatic: Adam's first beta")
    policy_step: Float = Field(
        0.25, ge=0.001, le=1, description="With `natural`: about the policy head's share of `lr`"
    )
    lr: Float | None = Field(None, ge=0, le=10, description="Automatic: first learning rate")
    lr_schedule: Literal["linear", "constant"] = Field(
        "linear", description="`linear` reaches 0 at `steps`"
    )
    gamma: Float | None = Field(None, ge=0, le=1, description="Automatic: discount")
    gae_lambda: Float | None = Field(
        None, ge=0, le=1, description="Automatic: GAE's lambda; 1 gives n-step returns"
    )
    entropy: Float | None = Field(None, ge=0, description="Automatic: weight of the entropy bonus")
    entropy_schedule: Literal["linear", "constant"] = Field(
        "constant", description="`linear` reaches 0 at `steps`"
    )
    value_weight: Float = Field(0.5, ge=0, description="Weight of the critic's squared error")
    max_grad_norm: Float | None = Field(
        0.5, gt=0, description="Each update's gradient is clipped to this"
    )
    max_staleness: Int | None = Field(
        None,
        ge=0,
        description="Drop a gradient more updates late than this; `null`: 8 times the usual",
    )
    normalize_observations: bool = Field(True, description="By running mean and deviation")
    normalize_rewards: bool | None = Field(
        None, description="Automatic: divide by the running deviation of the return"
    )
    normalize_advantages: bool | None = Field(
        None, description="Automatic: over the samples of about one update"
    )
    baseline: bool = Field(
        True, description="Whether REINFORCE and the gradient bandit subtract a baseline"
    )

    exploration: Exploration = Field("epsilon-greedy", description="How a tabular method explores")
    runs: Int = Field(1, ge=1, le=1_000_000, description="Repeats of a tabular or bandit job")
    rllib: dict[str, Any] = Field({}, description="Further settings of RLlib's own")

    reward: RewardConfig = Field(default_factory=RewardConfig)
    curriculum: CurriculumConfig = Field(default_factory=CurriculumConfig)
    auxiliary: AuxiliaryConfig = Field(default_factory=AuxiliaryConfig)
    q: QConfig = Field(default_factory=QConfig)
    replay: ReplayConfig = Field(default_factory=ReplayConfig)
    garic: GaricConfig = Field(default_factory=GaricConfig)
    table: TableConfig = Field(default_factory=TableConfig)
    bandit: BanditConfig = Field(default_factory=BanditConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    atari: AtariConfig = Field(default_factory=AtariConfig)
    evaluation: EvaluationConfig = Field(default_factory=EvaluationConfig)

    checkpoint_seconds: Float = Field(60, gt=0, description="Time between checkpoints")
    keep_checkpoints: Int = Field(3, ge=1, description="Newest checkpoints kept beside the best")
    metrics_seconds: Float = Field(2, gt=0, description="Time between lines of metrics")
    env_timeout: Float | None = Field(
        None,
        gt=0,
        description="Automatic: seconds after which a call of the environment counts as hung",
    )
    isolate_envs: bool | None = Field(
        None, description="Automatic: a process for each instance, if they share state or wait"
    )
    restarts_per_minute: Int = Field(
        30, ge=0, description="Restarts allowed per minute, for every 8 workers"
    )
    dashboard: bool = Field(True, description="Whether a local Ray serves its dashboard")
    planned: dict[str, bool | int | float] = Field(
        {}, description="Written by a3c: the settings that it chose, and so may choose again"
    )

    @property
    def method(self) -> Method:
        return METHODS[self.algo]

    @property
    def family(self) -> Family:
        return self.method.family

    @property
    def turns(self) -> bool:
        """Whether the optimiser works on whole layers, in bases of their own."""
        return self.optimizer in ("soap", "natural")

    @property
    def foreign(self) -> set[str]:
        return self.method.foreign

    @property
    def in_rounds(self) -> bool:
        """`synchronous`, even while it is still automatic."""
        return self.synchronous or self.algo == "a2c"

    @property
    def is_repeatable(self) -> bool:
        return self.in_rounds or self.workers == 0

    @property
    def thread_count(self) -> int:
        return self.rollout_threads or 1

    def count_thread_envs(self) -> int:
        return chosen(self.envs_per_worker) // self.thread_count

    def list_thread_slots(self, worker_slot: int) -> range:
        """Return the slots under which the server knows the threads of a worker process."""
        return range(worker_slot * self.thread_count, (worker_slot + 1) * self.thread_count)

    @property
    def ranked(self) -> bool:
        """Whether the environment's reward picks the best checkpoint."""
        blind = self.demos or (self.reward.from_run and self.stop_return is None)
        return bool(self.evaluation.episodes and not blind)

    def in_force(self) -> dict[str, Any]:
        """Return the settings as they are stored."""
        settings = self.model_dump(mode="json", exclude=self.foreign)
        if self.algo in ("a3c", "a2c") and self.synchronous == (self.algo == "a2c"):
            settings["synchronous"] = None  # so that editing `algo` alone turns one into the other
        return settings

    @field_validator("algo")
    @classmethod
    def _check_method(cls, name: str) -> str:
        if name not in METHODS:
            raise ValueError(f"Unknown method '{name}'.{suggest(name, METHODS)} See `a3c list`.")
        return name

    @model_validator(mode="after")
    def _check_together(self) -> Config:
        for key in sorted(self.foreign & self.model_fields_set):
            if self.model_dump(include={key}, exclude_defaults=True).get(key, {}) != {}:
                owners = [name for name, method in METHODS.items() if key in method.settings]
                shown = ", ".join(owners[:6]) + " and others" * (len(owners) > 6)
                raise ValueError(f"algo={self.algo} has no use for {key}, which is for {shown}")
        if "demos" not in self.foreign:
            imitation.check(self)
        if self.algo == "a2c" and self.synchronous is False:
            raise ValueError("a2c is synchronous; without that it is algo=a3c")
        self._check_batch_settings()
        for key, plain in NAMED_FOR.get(self.algo, {}).items():
            if getattr(self.q, key) == plain:
                raise ValueError(f"algo={self.algo} contradicts q.{key}={str(plain).lower()}")
        if self.steps and (self.replay.warm_up or 0) >= self.steps:
            raise ValueError("replay.warm_up leaves none of the steps to learn in")
        if self.algo == "async-sarsa" and self.q.double:
            raise ValueError("q.double needs a maximum to correct, and SARSA takes none")
        if self.model.memory != "none" and not METHODS[self.algo].memory:
            able = [name for name, method in METHODS.items() if method.memory]
            raise ValueError(f"{self.algo} has no memory; model.memory is for {', '.join(able)}")
        if self.stop_return is not None and self.evaluation.episodes == 0:
            raise ValueError("stop_return needs evaluation.episodes above 0")
        encoder, built_in = self.model.encoder, ("auto", "mlp", "a3c", "nature")
        if encoder not in built_in and ":" not in encoder:
            raise ValueError(
                f"model.encoder is '{encoder}'; use {', '.join(built_in)} or module:Class"
            )
        return self

    def _check_batch_settings(self) -> None:
        if self.in_rounds and (self.refresh_weights or (self.gradients_per_update or 1) > 1):
            raise ValueError(
                "a synchronous run averages one gradient from each worker, at the weights that "
                "acted; gradients_per_update and refresh_weights do not apply"
            )
        if (thread_count := self.thread_count) == 1:
            return
        if self.is_repeatable or self.isolate_envs is False:
            raise ValueError(
                f"rollout_threads={thread_count} cannot be combined with workers=0, a synchronous "
                "run or isolate_envs=false"
            )
        if (self.envs_per_worker or 0) % thread_count:
            raise ValueError(
                f"envs_per_worker={self.envs_per_worker} is not a multiple of "
                f"rollout_threads={thread_count}"
            )

    def scheduled(self, start: float, schedule: str, step: int) -> float:
        """Return a scheduled setting's value after `step` agent steps."""
        if schedule == "constant" or self.steps is None:
            return start
        return start * max(0.0, 1 - step / self.steps)
