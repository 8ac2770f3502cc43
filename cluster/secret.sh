#!/bin/sh
# Writes a new token to FILE, for its owner alone, unless there is one.
set -eu
[ ! -s "$1" ] || exit 0
umask 077
mkdir -p "$(dirname "$1")"
python -c 'import secrets; print(secrets.token_hex(32), end="")' >"$1.partial"
mv "$1.partial" "$1"
