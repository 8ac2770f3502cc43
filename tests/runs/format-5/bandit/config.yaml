env: FrozenLake-v1
env_args: {}
algo: bandit
seed: 0
init_from:
steps: 20
stop_return:
max_seconds:
workers: 0
resources:
  cpus:
  memory: 0
wait_seconds: 30.0
threads: 1
lr:
lr_schedule: constant
gamma:
runs: 1
table:
  episodes:
  initial: 0.0
  epsilon:
  temperature:
  exploitation:
  decay:
  error_weight:
  sigma:
  rehearsals:
  tolerance:
  bins:
  low:
  high:
  compiled: true
bandit:
  epsilon: 0.1
  initial: 0.0
  ucb: 0.0
model:
  encoder: auto
  hidden:
  - 64
  - 64
  activation: tanh
  memory: none
  memory_size: 64
  channels: auto
  deep:
  scale_pixels:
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
isolate_envs: false
dashboard: true
