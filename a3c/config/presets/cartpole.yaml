# Balance CartPole in seconds.
env: CartPole-v1
steps: 5e6
stop_return: 475
envs_per_update: 32
rollout: 16
lr: 6e-3
momentum: 0
gamma: 0.99
gae_lambda: 0.95
