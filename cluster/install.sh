#!/bin/sh
# Installs a3c, and any packages named, with PyTorch's CPU build: the usual one is 3 GB larger.
set -eu
root=$(dirname "$0")/..
pip="python -m pip install --no-cache-dir --constraint $root/constraints.txt"
$pip --no-deps ${TORCH_SOURCE---index-url https://download.pytorch.org/whl/cpu} torch
$pip "$root" "$@"
