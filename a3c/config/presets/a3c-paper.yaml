# The settings of Mnih et al. 2016, on Breakout unless env says otherwise; it needs days of CPU.
env: BreakoutNoFrameskip-v4
steps: 8e7
workers: 16
envs_per_worker: 1
rollout: 5
# Each gradient is taken at the weights that acted, and applied alone as it arrives.
gradients_per_update: 1
refresh_weights: false
stagger_episodes: false
gamma: 0.99
gae_lambda: 1
entropy: 0.01
value_weight: 0.5
optimizer: rmsprop
# Unlike there, a gradient that is k updates late is applied at lr / sqrt(k).
lr: 7e-4
# The paper sums the loss over 5 steps, with epsilon 0.1 and a clip of 40. Here it is their mean.
optimizer_epsilon: 0.004
max_grad_norm: 8
normalize_observations: false
normalize_rewards: false
normalize_advantages: false
model:
  encoder: a3c
atari:
  size: 84
