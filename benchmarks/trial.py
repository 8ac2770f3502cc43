"""One measurement in a fresh process: `python -m benchmarks.trial MODULE FUNCTION JSON_KWARGS`."""

import importlib
import json
import sys

if __name__ == "__main__":
    module, function, kwargs = sys.argv[1:]
    result = getattr(importlib.import_module(f"benchmarks.{module}"), function)(
        **json.loads(kwargs)
    )
    print(f"\nresult {result}", flush=True)
