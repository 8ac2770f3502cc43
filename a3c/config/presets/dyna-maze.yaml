# Dyna-Q learns a maze in three episodes. Compare table.rehearsals=0.
env: a3c/DynaMaze-v0
algo: dyna-q
gamma: 0.95
lr: 0.1
runs: 100
table: {episodes: 50, rehearsals: 50}
