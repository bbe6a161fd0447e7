"""Removes personal data from a result before it is shared."""
