"""What a recording replaces or hooks in torch or Python. docs/architecture.md lists it."""
