"""Real Kubernetes components, started for tests, benchmarks and recordings."""
