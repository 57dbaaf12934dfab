"""Benchmarks, each run as ``python -m benchmarks.NAME``; `benchmarks.__main__` runs all."""
