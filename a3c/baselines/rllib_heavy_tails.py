"""Keeps RLlib's update linear in the reward when large rewards are rare."""

import math
from typing import Any

from a3c.config.settings import Config
from a3c.runtime.heavy_tails import MAX_RARE_NORM_RATIO, HeavyTailCorrection

# PPO standardizes each batch's advantages and clips the step, so each batch has an equal vote.
# It needs rare rewards in nearly every batch.
EVENTS_PER_PPO_BATCH = 2
MAX_PPO_BATCH_GROWTH = 8  # bounds the memory


class HeavyTailAdapter:
    """Changes the settings of a running RLlib algorithm, while the rewards have a heavy tail."""

    def __init__(self, algorithm: Any, config: Config) -> None:
        learner = algorithm.learner_group._learner
        self._config = config
        self._rllib_configs = algorithm.config, learner.config
        self._batch_size = algorithm.config.train_batch_size_per_learner
        self._minibatch_size = algorithm.config.minibatch_size or self._batch_size
        self._correction = HeavyTailCorrection(config.max_grad_norm, is_value_based=False)
        learner.get_optimizer().register_step_pre_hook(self._set_second_moment_decay)

    def set_event_interval(self, event_interval: float | None) -> None:
        config, settings = self._config, {}
        self._correction.event_interval = event_interval
        required_size = EVENTS_PER_PPO_BATCH * (event_interval or 0)
        if config.max_grad_norm:
            ratio = MAX_RARE_NORM_RATIO if required_size > self._minibatch_size else 1
            settings["grad_clip"] = config.max_grad_norm * ratio
        if config.algo == "ppo" and "train_batch_size_per_learner" not in config.rllib:
            growth = min(max(1, math.ceil(required_size / self._batch_size)), MAX_PPO_BATCH_GROWTH)
            settings["_train_batch_size_per_learner"] = self._batch_size * growth
        for rllib_config in self._rllib_configs:
            vars(rllib_config).update(settings)  # a built config is frozen

    def _set_second_moment_decay(self, optimizer: Any, *_: Any) -> None:
        window = self._correction.advance_window(self._minibatch_size)
        for group in optimizer.param_groups:
            group["betas"] = group["betas"][0], 1 - 1 / window
