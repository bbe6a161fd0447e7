"""Answers the browser's requests about the profiles that a notebook shows."""
