"""Finds where numbers go wrong."""
