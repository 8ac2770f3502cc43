env: CartPole-v1
env_args: {}
algo: dueling-dqn
seed: 0
init_from:
steps: 1500
stop_return:
max_seconds:
workers: 0
envs_per_worker: 8
rollout: 1
rollout_threads: 1
envs_per_update: 8
gradients_per_update: 1
refresh_weights: false
stagger_episodes: false
synchronous: false
resources:
  cpus:
  memory: 0
shards:
wait_seconds: 30.0
device: cpu
threads: 1
optimizer: soap
optimizer_epsilon: 1e-06
momentum: 0.7
lr: 0.001
lr_schedule: linear
gamma: 0.99
max_grad_norm: 0.5
max_staleness:
normalize_observations: true
normalize_rewards: true
reward:
  goal:
  potential:
  from_run:
curriculum:
  stages: []
  threshold:
  episodes: 20
q:
  double: false
  dueling: mean
  n_step: 3
  loss: squared
  target_updates: 50
  epsilon: 0.05
  epsilon_steps: 10000
replay:
  size: 100000
  batch: 64
  warm_up: 375
model:
  encoder: auto
  hidden:
  - 4
  activation: tanh
  memory: none
  memory_size: 64
  channels: auto
  deep: false
  scale_pixels: false
  ignore: []
  initial_std: 0.25
atari:
  size: 42
  noops: 30
  clip_rewards: true
  cut_lives: true
  fire: true
evaluation:
  episodes: 1
  share: 0.1
  max_steps:
checkpoint_seconds: 60.0
keep_checkpoints: 1
metrics_seconds: 2.0
env_timeout: 120.0
isolate_envs: false
restarts_per_minute: 30
dashboard: true
planned:
  envs_per_update: 8
  envs_per_worker: 8
  gradients_per_update: 1
  lr: 0.001
  refresh_weights: false
  rollout_threads: 1
  stagger_episodes: false
  workers: 0
