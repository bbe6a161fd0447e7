"""The compute graph and the flame graph."""
