# A wrong reward: the gardener blinds its sensor with a bucket.
env: a3c/Wireheading-v0
algo: value-iteration
gamma: 0.95
