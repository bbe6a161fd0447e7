"""The fixes that rules offer, and the set-ups on which each one works."""
