env: Pendulum-v1
env_args: {}
algo: airl
seed: 0
init_from:
demos: demos.npz
steps: 1024
stop_return:
max_seconds:
workers: 0
envs_per_worker: 16
rollout: 8
rollout_threads: 1
envs_per_update: 16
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
optimizer: adam
optimizer_epsilon: 1e-06
momentum: 0.0
policy_step: 0.1
lr: 0.004
lr_schedule: linear
gamma: 0.99
gae_lambda: 0.9
entropy: 0.0
entropy_schedule: constant
value_weight: 0.5
max_grad_norm: 0.5
max_staleness:
normalize_observations: true
normalize_rewards: true
normalize_advantages: false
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
  episodes: 20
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
  envs_per_update: 16
  envs_per_worker: 16
  gradients_per_update: 1
  lr: 0.004
  refresh_weights: false
  rollout_threads: 1
  stagger_episodes: false
  workers: 0
