"""The code that gets recorded or timed: scripts and ready-made models."""
