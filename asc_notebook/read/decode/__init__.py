"""Bytes to rows and columns, for any producer: JSON traces, CSV tables and numbers."""
