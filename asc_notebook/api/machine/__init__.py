"""The chips of this host, and its self-test."""
