# Q-learning walks the edge, and falls. Compare algo=sarsa.
env: CliffWalking-v1
algo: q-learning
gamma: 1
lr: 0.5
runs: 200
table: {episodes: 500}
