"""A table whose cells are ready to show, and its panel."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.common.messages import clipped, prose, tr, tr_count
from asc_notebook.common.units import UNKNOWN

_MOST_ROWS = 200
# A cell that may stand in a column of figures: blank, unknown, a dash, or a number with its unit.
_FIGURE = re.compile(rf"|{re.escape(UNKNOWN)}|[-–—]|[-+−<>~≈±×]? ?\d.{{0,24}}")


class TextTable(msgspec.Struct):
    """A table whose cells are ready to show. `note` stands below it, and `title` above."""

    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    title: str = ""

    @staticmethod
    def of(columns: Mapping[str, Iterable[Any]], note: str = "", title: str = "") -> "TextTable":
        """Make a table from each column's heading and cells. A missing value is left blank."""
        rows = zip(*columns.values(), strict=True)
        texts = [["" if pd.isna(cell) else str(cell) for cell in row] for row in rows]
        return TextTable(list(columns), texts, note, title)

    def add_rest(self, count: int, *sums: str) -> None:
        """Add a row that stands for `count` others. `sums` fill its first columns of figures."""
        row = [tr("({count:,} more)").format(count=count), *sums]
        self.rows.append(row + [""] * (len(self.columns) - len(row)))

    def without_blank_columns(self) -> "TextTable":
        columns = {name: [row[at] for row in self.rows] for at, name in enumerate(self.columns)}
        filled = {name: cells for name, cells in columns.items() if any(cells)}
        return TextTable.of(filled, self.note, self.title)

    def head(self, most: int) -> "TextTable":
        """The first rows, with a note that counts the others."""
        more = len(self.rows[most:])
        left_out = tr_count("({more:,} more row)", "({more:,} more rows)", more).format(more=more)
        note = prose(left_out, self.note) if more else self.note
        return TextTable(self.columns, self.rows[:most], note, self.title)

    @property
    def figure_columns(self) -> list[bool]:
        """Which columns hold figures, and so are set to the right. The first names the row."""
        columns = [[row[at] for row in self.rows] for at in range(1, len(self.columns))]
        return [False, *(all(map(_FIGURE.fullmatch, cells)) for cells in columns)]

    @property
    def sides(self) -> list[str]:
        """Each column's alignment, as tabulate names it."""
        return ["right" if is_figures else "left" for is_figures in self.figure_columns]


def table_panel(table: TextTable, detail: float = 1) -> dict[str, Any]:
    return {"kind": "table", **msgspec.structs.asdict(table), "figures": table.figure_columns}


def bounded_table(table: TextTable) -> TextTable:
    shown = table.head(_MOST_ROWS)
    shown.rows = [[clipped(cell, 300) for cell in row] for row in shown.rows]
    return shown
