"""The timeline, and the curves that share its time axis."""
