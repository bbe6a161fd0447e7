"""Comparisons of two runs, and benchmarks of many settings."""
