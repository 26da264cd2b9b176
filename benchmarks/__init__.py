"""Measurements. docs/benchmarks.md says what each shows."""
