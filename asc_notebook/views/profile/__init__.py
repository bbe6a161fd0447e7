"""A profile's card, with its advice, its lines and its roofline."""
