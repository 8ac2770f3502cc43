# Counting visits finds a far goal sooner than chance. Compare exploration=uniform.
env: a3c/OpenGrid-v0
algo: q-learning
exploration: counter
runs: 400
table: {episodes: 1}
