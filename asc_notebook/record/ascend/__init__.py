"""Drives the vendor's profiler and its parsers."""
