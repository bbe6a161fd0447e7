"""Saves and opens `.npuprof` files. docs/captures.md describes the format."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as parquet

from asc_notebook.common.errors import CaptureError, refusal
from asc_notebook.common.limits import Limits, decoded_bytes
from asc_notebook.common.messages import tr
from asc_notebook.common.retelling import with_doubts_retold
from asc_notebook.store.atomic import replacing
from asc_notebook.tables import schema
from asc_notebook.tables.exported import check_info
from asc_notebook.tables.profile_data import (
    LINKS,
    PLACES,
    TYPE_TOTALS,
    VISITS,
    ProfileData,
    new_info,
)

SUFFIX = ".npuprof"
FORMAT_VERSION = 1
_MANIFEST = "npuprof.json"
_STORED = (*schema.TABLES, schema.API_TOTALS, schema.DATAFLOW, TYPE_TOTALS, LINKS, PLACES, VISITS)
# This column holds the row labels of a table whose rows are not numbered from 0.
_LABELS = "_label"
_RISING = ("start_ns", "time_ns", "op", "source", "target", _LABELS)
_CELL_BYTES = 8
_PANDAS_TYPES = {
    pa.int64(): pd.Int64Dtype(),
    pa.string(): schema.TEXT,
    pa.large_string(): schema.TEXT,
}
# Many rows share one long stack, and no view or export gives each row a copy.
_NEVER_REPEATED = "stack"


class _Versioned(msgspec.Struct):
    format_version: int


class _Manifest(_Versioned):
    origin_ns: int
    info: dict[str, Any]
    tables: list[str]
    # A digest of the name of the .npuprof file that this one was made from.
    copy_of: str | None = None
    sources: dict[str, str] = {}
    module_parents: dict[str, str] = {}


def checked_path(path: Path) -> Path:
    """Insisting on the suffix keeps a slip from overwriting a capture."""
    if path.suffix.lower() != SUFFIX:
        raise refusal(
            ValueError(tr("{path} must end in {suffix}").format(path=path, suffix=SUFFIX))
        )
    return path


def save(data: ProfileData, path: Path, copy_of: str | None = None) -> None:
    filled = [table.name for table in _STORED if len(getattr(data, table.name))]
    manifest = _Manifest(
        FORMAT_VERSION,
        data.origin_ns,
        data.info,
        filled,
        copy_of,
        data.sources,
        data.module_parents,
    )
    manifest_json = msgspec.json.encode(manifest, enc_hook=str)
    with replacing(checked_path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, manifest_json, zipfile.ZIP_DEFLATED)
        for name in filled:
            archive.writestr(f"{name}.parquet", _as_parquet(getattr(data, name)))


def is_saved_profile(path: Path) -> bool:
    """Tell a `.npuprof` file by its suffix, or by its first member if it was renamed."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(30 + len(_MANIFEST))
    except OSError:
        return False
    # The name of a zip file's first member begins at byte 30.
    begins_with_manifest = start[:2] == b"PK" and start[30:] == _MANIFEST.encode()
    return begins_with_manifest or path.suffix.lower() == SUFFIX


def open_saved(path: Path, limits: Limits) -> ProfileData:
    """Return the saved data. Raises CaptureError if the file is damaged, too new or too large."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), path, limits)
            manifest = _read_manifest(archive.read(_MANIFEST), path, limits)
            tables = _read_tables(archive, manifest.tables, path, limits)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, pa.ArrowException),
        *(lzma.LZMAError, msgspec.DecodeError, KeyError, TypeError, ValueError),
    ) as error:
        message = tr("{path} is not a whole {suffix} file ({error}). Copy or save it again.")
        if not path.stat().st_size:
            message = tr(
                "{path} is not a whole {suffix} file (it is empty). Copy or save it again."
            )
        raise CaptureError(message.format(path=path, suffix=SUFFIX, error=error)) from None
    if (problems := tables.get("problems")) is not None:
        told = with_doubts_retold({"problems": problems.message.tolist()})
        problems["message"] = pd.array(told["problems"], schema.TEXT)
    return ProfileData(
        info=new_info(**with_doubts_retold(manifest.info)),
        origin_ns=manifest.origin_ns,
        sources=manifest.sources,
        module_parents=manifest.module_parents,
        **tables,
    )


def _read_manifest(data: bytes, path: Path, limits: Limits) -> _Manifest:
    _check_size(decoded_bytes(data), path, limits)
    version = msgspec.json.decode(data, type=_Versioned).format_version
    if version > FORMAT_VERSION:
        message = tr(
            "{path} has format version {version}, which is newer than this release reads "
            "({newest}). Upgrade asc_notebook to open it."
        )
        raise CaptureError(message.format(path=path, version=version, newest=FORMAT_VERSION))
    manifest = msgspec.json.decode(data, type=_Manifest)
    check_info(manifest.info, path, limits)
    return manifest


def _read_tables(
    archive: zipfile.ZipFile, names: list[str], path: Path, limits: Limits
) -> dict[str, pd.DataFrame]:
    saved = {
        table.name: _SavedTable(archive.read(f"{table.name}.parquet"), table)
        for table in _STORED
        if table.name in names
    }
    size = sum(table.cell_bytes() for table in saved.values())
    _check_size(size, path, limits)
    frames = {}
    for name, table in saved.items():
        table.read()
        limits.check("field_bytes", table.longest_text(), path)
        size += table.text_bytes()
        _check_size(size, path, limits)
        frames[name] = table.frame()
    return frames


def _check_size(size: int, path: Path, limits: Limits) -> None:
    limits.check_unpacked(size, path, path.stat().st_size)


def _as_parquet(frame: pd.DataFrame) -> memoryview:
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.assign(**{_LABELS: frame.index})
    # pandas' own metadata would tie the file to the release that wrote it.
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    integers = [field.name for field in table.schema if pa.types.is_integer(field.type)]
    rising = [name for name in integers if name.endswith(_RISING)]
    buffer = pa.BufferOutputStream()
    parquet.write_table(
        table,
        buffer,
        compression="zstd",
        row_group_size=2**30,
        write_statistics=False,
        use_dictionary=[name for name in table.column_names if name not in rising],
        column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
    )
    return memoryview(buffer.getvalue())


class _SavedTable:
    """A table as Parquet, of which a few bytes can stand for gigabytes. Damage raises ValueError.

    The methods are called in their order here. Each allocates only what the one before measured.
    """

    def __init__(self, data: bytes, table: schema.Table) -> None:
        self._data, self._table = data, table
        file = parquet.ParquetFile(pa.BufferReader(data))
        self._metadata = file.metadata
        known = (*table.column_names, _LABELS)
        self._types = {
            field.name: field.type
            for field in file.schema_arrow
            if table.has_counters or field.name in known
        }
        self._text_names = {c.name for c in table.columns if c.dtype in (schema.TEXT, schema.CODED)}
        self._check_types()

    def cell_bytes(self) -> int:
        """Return what the rows will take before their text is repeated, absent columns included."""
        groups = [self._metadata.row_group(at) for at in range(self._metadata.num_row_groups)]
        rows = max(self._metadata.num_rows, sum(max(group.num_rows, 0) for group in groups))
        width = len({*self._table.column_names, *self._types})
        pages = (group.column(at) for group in groups for at in range(group.num_columns))
        return int(rows * width * _CELL_BYTES + sum(page.total_uncompressed_size for page in pages))

    def read(self) -> None:
        texts = [name for name, kind in self._types.items() if _is_text(kind)]
        file = parquet.ParquetFile(pa.BufferReader(self._data), read_dictionary=texts)
        stored = file.read(list(self._types))
        self._columns = dict(zip(stored.column_names, stored.columns, strict=True))

    def longest_text(self) -> int:
        lengths = (pc.binary_length(chunk.dictionary) for _, chunk in self._text_chunks())
        return max((pc.max(some).as_py() or 0 for some in lengths), default=0)

    def text_bytes(self) -> int:
        """Return the size of all text, with each counted in every row that has it."""
        return sum(
            pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
            for name, chunk in self._text_chunks()
            if name != _NEVER_REPEATED
        )

    def frame(self) -> pd.DataFrame:
        columns = {name: self._values(name) for name in self._types}
        labels = columns.pop(_LABELS, None)
        frame = self._table.conform(pd.DataFrame(columns, copy=False))
        if labels is None:
            return frame
        index = pd.Index(labels, dtype="int64")
        if not index.is_unique or (index < 0).any():
            message = tr("the row labels of {table} repeat or are negative")
            raise ValueError(message.format(table=self._table.name))
        return frame.set_axis(index)

    def _check_types(self) -> None:
        numbers = set(self._table.column_names) - self._text_names
        for name, kind in self._types.items():
            if not (name not in numbers if _is_text(kind) else _has_fixed_size(kind)):
                raise self._mistyped(name)

    def _mistyped(self, name: str) -> ValueError:
        column, kind = f"{self._table.name}.{name}", self._types[name]
        return ValueError(tr("{column} has the type {type}").format(column=column, type=kind))

    def _text_chunks(self) -> Iterator[tuple[str, pa.DictionaryArray]]:
        for name, column in self._columns.items():
            if _is_text(column.type):
                yield from ((name, chunk) for chunk in column.chunks)

    def _values(self, name: str) -> object:
        column = self._columns.pop(name)
        # A text column that is all NA may have been saved with any type.
        is_empty = column.null_count == len(column)
        if name in self._text_names and not (is_empty or _is_text(column.type)):
            raise self._mistyped(name)
        if _is_text(column.type) and not pa.types.is_dictionary(self._types[name]):
            chunks = [c.dictionary.cast(pa.large_string()).take(c.indices) for c in column.chunks]
            column = pa.chunked_array(chunks, pa.large_string())
        if pa.types.is_int64(column.type) and not column.null_count:
            return column.to_numpy()
        return column.to_pandas(types_mapper=_PANDAS_TYPES.get)


def _has_fixed_size(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_primitive(kind) or pa.types.is_null(kind))


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string())
