"""A table whose cells are ready to show, and its panel."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import pandas as pd
from msgspec.structs import replace

from asc_notebook.common.messages import clipped, tr
from asc_notebook.common.units import UNKNOWN
from asc_notebook.views.core.columns import saved

_MOST_ROWS, _LONGEST_CELL = 200, 300
# What an output carries of a table's folded rows. A view need not format more rows than these.
MOST_FOLDED, _FOLDED_BYTES = 1000, 60_000
# A cell that may stand in a column of figures: blank, unknown, a dash, or a number with its unit.
_FIGURE = re.compile(rf"|{re.escape(UNKNOWN)}|[-–—]|[-+−<>~≈±×]? ?\d.{{0,24}}")


class Fold(msgspec.Struct):
    """The rows that a table shows only when it is opened."""

    # They come in the order of their importance, since an output may have room only for the first.
    rows: list[list[str]]
    # How many there are, with those that were never formatted.
    count: int
    # Whether the table's last row stands for them.
    has_row: bool
    # Where each row of the table, and then each of these, stands in the opened table.
    places: list[int]


class TextTable(msgspec.Struct):
    """A table whose cells are ready to show. `note` stands below it, and `title` above."""

    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    title: str = ""
    fold: Fold | None = None

    @staticmethod
    def of(columns: Mapping[str, Iterable[Any]], note: str = "", title: str = "") -> "TextTable":
        """Make a table from each column's heading and cells. A missing value is left blank."""
        rows = zip(*columns.values(), strict=True)
        texts = [["" if pd.isna(cell) else str(cell) for cell in row] for row in rows]
        return TextTable(list(columns), texts, note, title)

    def folded(
        self,
        most: int,
        total: int,
        sums: Sequence[str] | None = None,
        places: Iterable[int] | None = None,
    ) -> "TextTable":
        """Keep the first rows in view, and fold away the others of the `total` that there are.

        With `sums`, a row stands for those others, and the sums fill its first columns of figures.
        `places` has a number for each row by which to arrange them, if not by importance.
        """
        order = list(range(len(self.rows)) if places is None else map(int, places))
        shown = [row for _, row in sorted(zip(order[:most], self.rows[:most], strict=True))]
        if total <= most:
            return replace(self, rows=shown)
        if sums is not None:
            row = [more_label(total - most), *sums]
            shown.append(row + [""] * (len(self.columns) - len(row)))
        order[:most] = sorted(order[:most])
        fold = Fold(self.rows[most:], int(total - most), sums is not None, order)
        return replace(self, rows=shown, fold=fold)

    def without_blank_columns(self) -> "TextTable":
        """This comes before `folded`, so that the folded rows have the same columns."""
        columns = {name: [row[at] for row in self.rows] for at, name in enumerate(self.columns)}
        filled = {name: cells for name, cells in columns.items() if any(cells)}
        return TextTable.of(filled, self.note, self.title)

    @property
    def figure_columns(self) -> list[bool]:
        """Which columns hold figures, and so are set to the right. The first names the row."""
        rows = [*self.rows, *(self.fold.rows if self.fold else ())]
        columns = [[row[at] for row in rows] for at in range(1, len(self.columns))]
        return [False, *(all(map(_FIGURE.fullmatch, cells)) for cells in columns)]

    @property
    def sides(self) -> list[str]:
        """Each column's alignment, as tabulate names it."""
        return ["right" if is_figures else "left" for is_figures in self.figure_columns]


def more_label(count: int) -> str:
    return tr("({count:,} more)").format(count=count)


def table_panel(table: TextTable, detail: float = 1) -> dict[str, Any]:
    panel = {"kind": "table", **msgspec.structs.asdict(table), "figures": table.figure_columns}
    if fold := panel.pop("fold"):
        panel["fold"] = _saved_fold(
            fold, len(table.rows) - fold.has_row, len(table.columns), detail
        )
    return panel


def _saved_fold(fold: Fold, shown: int, width: int, detail: float) -> dict[str, Any]:
    """As many of the folded rows as there is room for. Columns go by their numbers."""
    rows = _clipped(fold.rows[:MOST_FOLDED])
    while True:
        cells = {str(at): [row[at] for row in rows] for at in range(width)}
        table = saved(cells | {"place": fold.places[shown : shown + len(rows)]}) if rows else {}
        if len(msgspec.json.encode(table)) <= _FOLDED_BYTES * detail or not rows:
            break
        rows = rows[: len(rows) * 3 // 4]
    places = fold.places[:shown]
    return {"count": fold.count, "has_row": fold.has_row, "places": places, "rows": table}


def bounded_table(table: TextTable) -> TextTable:
    """An output's size must not grow with the number of rows or the length of names."""
    shown = table if table.fold else table.folded(_MOST_ROWS, len(table.rows), sums=())
    return replace(shown, rows=_clipped(shown.rows))


def _clipped(rows: list[list[str]]) -> list[list[str]]:
    return [[clipped(cell, _LONGEST_CELL) for cell in row] for row in rows]
