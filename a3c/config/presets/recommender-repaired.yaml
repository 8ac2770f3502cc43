# Items are scored by what the user liked at first.
env: a3c/Recommender-v0
env_args: {repaired: true}
algo: value-iteration
gamma: 0.95
