"""Benchmarks. Each module has a `run()` that yields its figures."""
