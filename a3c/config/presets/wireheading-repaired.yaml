# The sensor is only evidence of how wet the tomatoes are.
env: a3c/Wireheading-v0
env_args: {repaired: true}
algo: value-iteration
gamma: 0.95
