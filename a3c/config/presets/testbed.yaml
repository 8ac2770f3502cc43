# The 10-armed testbed: epsilon-greedy on 2,000 bandits.
env: a3c/Testbed-v0
algo: bandit
runs: 2000
steps: 1000
