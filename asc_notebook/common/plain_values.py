"""pandas' and NumPy's values as plain Python, for JSON."""

from typing import Any

import pandas as pd


def with_none(values: Any) -> Any:
    """A table or a column of objects, with None for each NA."""
    return values.astype(object).where(values.notna(), None)


def plain_value(value: Any) -> object:
    """An `enc_hook` for msgspec."""
    if value is pd.NA or value is pd.NaT:
        return None
    return value.item() if hasattr(value, "item") else str(value)
