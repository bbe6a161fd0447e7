"""The schema and the plain data that every other package shares."""
