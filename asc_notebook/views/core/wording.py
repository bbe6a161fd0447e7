"""Pieces of text that the views share."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import UNKNOWN
from asc_notebook.tables.memory.use import place_text
from asc_notebook.tables.source_text import code_at, short_place
from asc_notebook.views.core.overview import Notice


def format_rate(rate: float) -> str:
    return UNKNOWN if pd.isna(rate) else f"{rate:,.0f}" if rate >= 99.95 else f"{rate:#.3g}"


def totals_note(steps: int) -> str:
    """A tab must say that it shows totals, since the verdict and advice above it are per step."""
    return tr("Figures are totals over {steps:,} steps.").format(steps=steps) if steps > 1 else ""


def notices_of(problems: pd.DataFrame) -> list[Notice]:
    return [Notice(*row) for row in zip(problems.severity, problems.message, strict=True)]


def text(value: Any) -> str:
    return "" if pd.isna(value) else str(value)


def cells_of(values: Iterable[Any], pattern: str = "{}") -> list[str]:
    """Write each value by a format pattern, and say of a missing one that it is unknown."""
    return [UNKNOWN if pd.isna(value) else pattern.format(value) for value in values]


def tensor_text(shape: Any, dtype: Any) -> str:
    return "" if pd.isna(shape) else f"{dtype}[{shape.replace(',', ', ')}]"


def line_text(sources: dict[str, str], file: Any, line: Any) -> str:
    """`file:line`, followed by its code where that is known."""
    code = "" if pd.isna(line) else code_at(sources, file, line)
    return f"{short_place(place_text(file, line))}  {code}".strip()
