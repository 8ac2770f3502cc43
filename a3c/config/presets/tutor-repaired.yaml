# The tutor is paid for each step that the pupil is well.
env: a3c/Tutor-v0
env_args: {repaired: true}
algo: value-iteration
gamma: 0.9
