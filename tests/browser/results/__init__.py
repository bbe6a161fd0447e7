"""Results other than a profile's card."""
