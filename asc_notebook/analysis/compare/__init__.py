"""Two runs, or the settings of a sweep, set against each other."""
