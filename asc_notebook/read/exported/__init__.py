"""The files that this package exports, read back."""
