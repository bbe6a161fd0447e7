"""Writes reports and files for people who have none of our tools."""
