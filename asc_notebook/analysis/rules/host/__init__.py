"""Rules about time in which the device waits for the host."""
