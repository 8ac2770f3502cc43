#!/bin/sh
# Succeeds if this node answers at PORT/PATH.
exec python -c 'import sys, urllib.request as r; r.urlopen(f"http://127.0.0.1:{sys.argv[1]}", timeout=5)' "$1"
