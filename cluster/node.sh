#!/bin/sh
# Runs a Ray node in the foreground, on the ports that docs/cluster.md lists.
set -eu
export RAY_USAGE_STATS_ENABLED=0 OMP_NUM_THREADS=1
# glibc otherwise hands large arrays back to the system, and pays for their pages every step.
export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456
exec ray start --block "$@" \
    --node-manager-port=6380 --object-manager-port=6381 --runtime-env-agent-port=6382 \
    --dashboard-agent-grpc-port=6383 --metrics-export-port=6384 \
    --dashboard-agent-listen-port=52365 --min-worker-port=10002 --max-worker-port=19999
