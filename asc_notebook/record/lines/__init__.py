"""Follows the recording thread through the user's lines and modules."""
