# Win at Pong by 18 points in minutes, without sticky actions.
env: PongNoFrameskip-v4
steps: 1.2e6
stop_return: 18
# Smaller batches than the Atari default, of longer rollouts: with 16 steps, some seeds stall at 0.
envs_per_update: 8
rollout: 32
entropy: 0.005
