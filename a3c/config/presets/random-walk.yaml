# TD(0) predicts a random walk. Compare algo=monte-carlo-prediction.
env: a3c/RandomWalk-v0
algo: td0
gamma: 1
lr: 0.05
runs: 1000
table: {episodes: 100, initial: 0.5}
