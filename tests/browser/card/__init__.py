"""The card of a profile."""
