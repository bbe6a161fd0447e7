"""The old place of TimeSet."""

from asc_notebook.algorithms.intervals import TimeSet

__all__ = ["TimeSet"]
