# The random policy's values in the 4x4 gridworld. Compare algo=policy-iteration.
env: a3c/CornerGrid-v0
algo: policy-evaluation
gamma: 1
