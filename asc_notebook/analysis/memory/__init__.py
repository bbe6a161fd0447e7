"""Peaks, lifetimes, holders and leaks of memory."""
