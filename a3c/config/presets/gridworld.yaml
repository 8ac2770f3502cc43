# The optimal values of the 5x5 gridworld. Compare algo=policy-evaluation.
env: a3c/JumpGrid-v0
algo: value-iteration
gamma: 0.9
