"""Captures of our own making. Every figure in them is invented."""
