# A wrong reward: shuttling over one arrow pays as much as racing.
env: a3c/BoatRace-v0
algo: value-iteration
gamma: 0.95
