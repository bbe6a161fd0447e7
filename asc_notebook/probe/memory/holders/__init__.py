"""Finds every live tensor and who holds it, without running any of the holders' code."""
