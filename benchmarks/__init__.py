"""Benchmarks. Run each as `python -m benchmarks.NAME`; docs/results.md holds their tables."""
