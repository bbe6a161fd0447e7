"""The figures of one profile: its summary, its verdict and its costliest work."""
