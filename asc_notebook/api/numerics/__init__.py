"""Checks for NaN and Inf, and for layers whose results differ."""
