# VDBE stops exploring the cliff once it has learned. Compare exploration=epsilon-greedy.
env: CliffWalking-v1
algo: q-learning
exploration: vdbe
gamma: 1
lr: 0.5
runs: 200
table: {episodes: 500}
