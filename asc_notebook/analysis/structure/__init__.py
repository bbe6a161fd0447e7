"""A model's structure: categories of work, layers, phases, steps and their kinds."""
