"""The chips and the set-up of this host."""
