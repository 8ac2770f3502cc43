# Tune the 13 fuzzy rules of the GARIC paper, on its cart and pole.
env: a3c/GaricCartPole-v0
algo: garic
steps: 3e5
gamma: 0.99
gae_lambda: 0.95
normalize_rewards: false
normalize_advantages: false
evaluation:
  max_steps: 5000
  episodes: 5
garic:
  noise: 0.3
  inputs: [angle, spin, position, velocity]
  outputs: [force]
  labels: # [centre, left spread, right spread]
    angle:
      negative: [-0.3, open, 0.3]
      zero: [0, 0.3, 0.3]
      very small: [0, 0.05, 0.05]
      positive: [0.3, 0.3, open]
    spin:
      negative: [-1, open, 1]
      zero: [0, 1, 1]
      very small: [0, 0.1, 0.1]
      positive: [1, 1, open]
    position:
      negative: [-0.5, open, 0.5]
      positive: [0.5, 0.5, open]
    velocity:
      negative: [-1, open, 1]
      slightly negative: [0, 1, 0.01]
      slightly positive: [0, 0.01, 1]
      positive: [1, 1, open]
    force:
      minus large: [-20, 5, 5]
      minus medium: [-10, 6, 5]
      minus small: [-5, 5, 4]
      minus tiny: [-1, 1, 1]
      zero: [0, 1, 1]
      tiny: [1, 1, 1]
      small: [5, 4, 5]
      medium: [10, 5, 6]
      large: [20, 5, 5]
  rules:
    - if angle is positive and spin is positive then force is large
    - if angle is positive and spin is zero then force is medium
    - if angle is positive and spin is negative then force is zero
    - if angle is zero and spin is positive then force is small
    - if angle is zero and spin is zero then force is zero
    - if angle is zero and spin is negative then force is minus small
    - if angle is negative and spin is positive then force is zero
    - if angle is negative and spin is zero then force is minus medium
    - if angle is negative and spin is negative then force is minus large
    - if angle is very small and spin is very small and position is positive
      and velocity is positive then force is small
    - if angle is very small and spin is very small and position is positive
      and velocity is slightly positive then force is tiny
    - if angle is very small and spin is very small and position is negative
      and velocity is negative then force is minus small
    - if angle is very small and spin is very small and position is negative
      and velocity is slightly negative then force is minus tiny
