"""A profile as a graph of modules and operators, and as a flame graph."""
