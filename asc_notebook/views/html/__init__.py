"""A result as HTML, for front ends without the extension."""
