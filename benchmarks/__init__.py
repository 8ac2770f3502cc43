"""This library beside its peers, measured in one run. Start with `python -m benchmarks.speed`."""
