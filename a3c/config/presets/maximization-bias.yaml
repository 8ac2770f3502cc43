# Noise lures Q-learning to the worse action. Compare algo=double-q.
env: a3c/MaximizationBias-v0
algo: q-learning
gamma: 1
lr: 0.1
runs: 5000
table: {episodes: 300}
