"""Generators of synthetic data, for the demo, tests, benchmarks and training of the prior."""
