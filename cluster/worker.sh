#!/bin/sh
# A node for workers, with A3C_CPUS or else all its CPUs. It ends when its head is gone.
set -eu
exec "$(dirname "$0")/node.sh" --address="$A3C_HEAD" ${A3C_CPUS:+--num-cpus="$A3C_CPUS"}
