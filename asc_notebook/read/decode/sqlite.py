"""Columns from a SQLite file, which is never written to. Absent tables and columns are empty."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.read.decode import compression
from asc_notebook.read.decode.blocks import TextDecoder
from asc_notebook.read.decode.csv_layout import key
from asc_notebook.read.decode.numbers import LOST, optional, to_floats, whole_number
from asc_notebook.read.reading import Reading

MAGIC = b"SQLite format 3\0"
_BATCH_ROWS = 100_000
# This rough size of a stored cell only serves to move the progress bar.
_CELL_BYTES = 5
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_MISSING = (None, "", "N/A")


def table_names(file: Path, start: bytes) -> set[str] | None:
    """Return a database's tables, or None if the file's first bytes are not those of one."""
    if not start.startswith(MAGIC):
        return None
    with open_database(file, Reading()) as database:
        return database.tables


@contextmanager
def open_database(file: Path, reading: Reading) -> Iterator["Database"]:
    """Open the file, or a temporary copy if it is compressed or has rows still in its log."""
    if not file.stat().st_size:
        message = tr("{file} is empty. Its export did not finish; export it again.")
        raise CaptureError(message.format(file=file))
    with ExitStack() as stack:
        # An ordinary open would write beside a database in WAL mode, even to read it.
        address = f"{file.resolve().as_uri()}?immutable=1"
        log = file.with_name(f"{file.name}-wal")
        has_log = log.is_file() and log.stat().st_size
        with file.open("rb") as content:
            is_compressed = compression.codec_of(content.read(compression.MAGIC_BYTES))
        if has_log or is_compressed:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="asc_notebook_")))
            for part in (file, log) if has_log else (file,):
                compression.unpack_to(folder / part.name, part, Reading(reading.limits))
            address = (folder / file.name).as_uri()
        try:
            connection = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
            connection.text_factory = TextDecoder(file, reading).text
            yield Database(connection, file, reading)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            message = tr("{file} is corrupt or cut short ({error}). Export or copy it again.")
            raise CaptureError(message.format(file=file, error=error)) from None


class Database:
    def __init__(self, connection: sqlite3.Connection, file: Path, reading: Reading) -> None:
        self._connection, self.file, self.reading = connection, file, reading
        # Views and virtual tables run code from the file, and no profiler writes them.
        listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.tables = {name for (name,) in connection.execute(listed)}
        (self._stored_bytes,) = connection.execute(_SIZE).fetchone()
        self._text_bytes = 0

    def count_text(self, size: int) -> None:
        """Count text that the rows stand for, and refuse the file once it is past the limit."""
        self._text_bytes += size
        self.reading.limits.check_growth(self._text_bytes, self.file, self._stored_bytes)

    def read(self, table: str, /, *integers: str, **typed: type) -> pd.DataFrame:
        """Return the named columns. Each keyword names another, and gives int, float or str.

        A name matches in any case, and with or without `_`.
        """
        columns: dict[str, type] = dict.fromkeys(integers, int) | typed
        present = self._columns(table)
        found = [name for name in columns if key(name) in present]
        parts: dict[str, list[Any]] = {name: [] for name in found}
        if found:
            chosen = ", ".join(_quoted(present[key(name)]) for name in found)
            cursor = self._connection.execute(f"SELECT {chosen} FROM {_quoted(table)}")
            while rows := cursor.fetchmany(_BATCH_ROWS):
                self.reading.advance(len(rows) * len(found) * _CELL_BYTES)
                for name, cells in zip(found, zip(*rows, strict=True), strict=True):
                    parts[name].append(self._typed(cells, columns[name], f"{table}.{name}"))
        length = sum(map(len, next(iter(parts.values()), [])))
        return pd.DataFrame(
            {name: _joined(parts.get(name), kind, length) for name, kind in columns.items()}
        )

    def _columns(self, table: str) -> dict[str, str]:
        """Return the table's column names by their keys."""
        if table not in self.tables:
            return {}
        # `table_info` leaves out generated columns, which would run code from the file.
        described = self._connection.execute(f"PRAGMA table_info({_quoted(table)})").fetchall()
        # A default is stored once, and stands in every row.
        if default_bytes := sum(len(default or "") for _, _, _, _, default, _ in described):
            (rows,) = self._connection.execute(f"SELECT count(*) FROM {_quoted(table)}").fetchone()
            self.count_text(rows * default_bytes)
        return {key(name): name for _, name, *_ in described}

    def _typed(self, cells: tuple[Any, ...], kind: type, label: str) -> np.ndarray:
        if kind is str:
            texts = [cell if cell is None or isinstance(cell, str) else str(cell) for cell in cells]
            longest = max(map(len, filter(None, texts)), default=0)
            self.reading.limits.check("field_bytes", longest, self.file)
            return np.array(texts, dtype=object)
        try:
            # torch_npu stores its times as text.
            values = pc.cast(pa.array(cells), pa.int64() if kind is int else pa.float64())
            return values.fill_null(LOST if kind is int else np.nan).to_numpy()
        except (pa.ArrowException, OverflowError):
            return self._cell_by_cell(cells, kind, label)

    def _cell_by_cell(self, cells: tuple[Any, ...], kind: type, label: str) -> np.ndarray:
        """Convert a column of mixed or damaged cells, and report those that are lost."""
        values = to_floats(pa.array([str(cell) for cell in cells]))
        lost = np.isnan(values)
        if kind is int:
            lost |= np.abs(values) >= 2**62
            exact = (whole_number(cell) for cell in cells)
            nearest = np.where(lost, LOST, np.rint(np.where(lost, 0, values)).astype("int64"))
            values = np.array([n if e is None else e for e, n in zip(exact, nearest, strict=True)])
        if count := sum(cells[row] not in _MISSING for row in np.flatnonzero(lost)):
            message = tr("{values} in {column} became NA.")
            damaged = counted(count, "unreadable value", "unreadable values")
            self.reading.problems.warning(message.format(values=damaged, column=label), self.file)
        return values


def _joined(parts: list[np.ndarray] | None, kind: type, length: int) -> Any:
    unknown = {int: LOST, float: np.nan, str: None}[kind]
    values = np.concatenate(parts) if parts else np.full(length, unknown)
    return optional(values) if kind is int else pd.Series(values, dtype=values.dtype)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
