"""Records code, and returns its Profile."""
