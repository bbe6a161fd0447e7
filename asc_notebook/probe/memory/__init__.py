"""Follows the memory of live tensors."""
