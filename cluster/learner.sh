#!/bin/sh
# Trains A3C_TRAIN, which is what would follow `a3c train`. Run again, it resumes.
set -euf
exec a3c train $A3C_TRAIN --address "$A3C_HEAD" --out "$A3C_RUNS/$A3C_RUN" --resume
