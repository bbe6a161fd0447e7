"""Runs code under a profiler. torch is imported only when a recording starts."""
