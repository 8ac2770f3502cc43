# A wrong reward: the tutor upsets the pupil, to be paid for cheering them up.
env: a3c/Tutor-v0
algo: value-iteration
gamma: 0.9
