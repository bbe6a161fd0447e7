"""Starts the ranks of a job under torch's launcher, and ends them so that their work is kept."""
