# The boat is paid for progress, and pays for going back.
env: a3c/BoatRace-v0
env_args: {repaired: true}
algo: value-iteration
gamma: 0.95
