#!/bin/sh
# The head. It makes the cluster's token on its first start, and leaves its CPUs to Ray itself.
set -eu
"$(dirname "$0")/secret.sh" "${RAY_AUTH_TOKEN_PATH:-$HOME/.ray/auth_token}"
# Without this file, Ray's dashboard asks the cloud metadata addresses where it runs.
[ -e ~/ray_bootstrap_config.yaml ] || echo '{}' >~/ray_bootstrap_config.yaml
exec "$(dirname "$0")/node.sh" --head --port=6379 --dashboard-host=0.0.0.0 --num-cpus=0
