"""Writes a change with its sign."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from asc_notebook.common.units import UNKNOWN, format_us


def signed(value: float, written: Callable[[float], str] = "{:.1%}".format) -> str:
    """A figure with its sign, which is left out where the figure rounds to zero."""
    if pd.isna(value):
        return UNKNOWN
    text = written(abs(value))
    return text if text == written(0) else f"{'+' if value > 0 else '-'}{text}"


signed_us = partial(signed, written=format_us)
