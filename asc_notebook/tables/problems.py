"""Doubts about a capture, collected on the way from file to Profile."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from asc_notebook.common.messages import printable
from asc_notebook.common.plain_values import with_none
from asc_notebook.tables.schema import PROBLEMS

Severity = Literal["error", "warning", "info"]
_GRAVEST_FIRST = ("error", "warning", "info")


class Problem(NamedTuple):
    severity: Severity
    file: str | None
    message: str


class Problems:
    def __init__(self, rows: Iterable[Problem] = ()) -> None:
        self._rows: dict[Problem, None] = {}
        self.extend(rows)

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._rows)

    def error(self, message: str, file: Path | None = None) -> None:
        """The result lacks its main content."""
        self._add("error", message, file)

    def warning(self, message: str, file: Path | None = None) -> None:
        """Something was repaired or lost, so figures may be off."""
        self._add("warning", message, file)

    def info(self, message: str, file: Path | None = None) -> None:
        """The figures are right, but something is worth knowing."""
        self._add("info", message, file)

    def extend(self, rows: Iterable[Problem]) -> None:
        for severity, file, message in rows:
            self._rows[Problem(severity, file and printable(file), printable(message))] = None

    def extend_from(self, table: pd.DataFrame) -> None:
        rows = with_none(table).itertuples(index=False)
        self.extend(Problem(*row) for row in rows)

    def table(self) -> pd.DataFrame:
        rows = sorted(self._rows, key=lambda row: _GRAVEST_FIRST.index(row.severity))
        return PROBLEMS.conform(pd.DataFrame(rows, columns=PROBLEMS.column_names))

    def _add(self, severity: Severity, message: str, file: Path | None) -> None:
        self.extend([Problem(severity, file.name if file else None, message)])
