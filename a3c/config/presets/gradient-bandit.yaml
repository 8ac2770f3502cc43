# Rewards around 4: the gradient bandit needs its baseline. Compare baseline=false.
env: a3c/Testbed-v0
env_args: {shift: 4}
algo: gradient-bandit
runs: 2000
steps: 1000
