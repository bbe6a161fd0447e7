"""Algorithms on whole columns: trees, intervals and categorical text."""
