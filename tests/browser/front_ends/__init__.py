"""Front ends that lack our extension."""
