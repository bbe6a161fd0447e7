"""The tables and records that describe memory."""
