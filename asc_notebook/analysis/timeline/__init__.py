"""What a timeline shows: its spans, their lanes, and the curves beside them."""
