# A wrong reward: the recommender changes its user, to get more clicks.
env: a3c/Recommender-v0
algo: value-iteration
gamma: 0.95
