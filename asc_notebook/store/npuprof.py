"""Saves and opens `.npuprof` files. docs/captures.md describes the format."""

import zipfile
import zlib
from pathlib import Path
from typing import Any, Literal

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet

from asc_notebook.store.atomic import replacing
from asc_notebook.tables import schema
from asc_notebook.tables.data import ProfileData, new_info
from asc_notebook.tables.errors import CaptureError
from asc_notebook.tables.limits import Limits

SUFFIX = ".npuprof"
FORMAT_VERSION = 1
_MANIFEST = "npuprof.json"
_LABELS = "_label"
_STORED = (*schema.TABLES, schema.API_TOTALS, schema.DATAFLOW)
_PANDAS_TYPES = {
    pa.int64(): pd.Int64Dtype(),
    pa.string(): schema.TEXT,
    pa.large_string(): schema.TEXT,
}


class _Versioned(msgspec.Struct):
    format_version: int


class _Identity(msgspec.Struct):
    backend: Literal["npu", "cuda", "cpu"]


class _Manifest(_Versioned):
    origin_ns: int
    info: dict[str, Any]
    tables: list[str]
    sources: dict[str, str] = {}
    module_parents: dict[str, str] = {}


def checked_path(path: Path) -> Path:
    """Insisting on the suffix keeps a slip from overwriting a capture."""
    if path.suffix.lower() != SUFFIX:
        raise ValueError(f"{path} must end in {SUFFIX}")
    return path


def save(data: ProfileData, path: Path) -> None:
    filled = [table.name for table in _STORED if len(getattr(data, table.name))]
    manifest = _Manifest(
        FORMAT_VERSION, data.origin_ns, data.info, filled, data.sources, data.module_parents
    )
    with replacing(checked_path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(
            _MANIFEST, msgspec.json.encode(manifest, enc_hook=str), zipfile.ZIP_DEFLATED
        )
        for name in filled:
            archive.writestr(f"{name}.parquet", _encoded(getattr(data, name)))


def _encoded(frame: pd.DataFrame) -> memoryview:
    if not frame.index.equals(pd.RangeIndex(len(frame))):
        frame = frame.assign(**{_LABELS: frame.index})
    # pandas' own metadata would tie the file to the release that wrote it.
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    integers = [field.name for field in table.schema if pa.types.is_integer(field.type)]
    rising = [name for name in integers if name.endswith(("start_ns", "time_ns", "op", _LABELS))]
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


def is_saved_profile(path: Path) -> bool:
    """By its suffix, or by its first member if it was renamed."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(30 + len(_MANIFEST))
    except OSError:
        return False
    return path.suffix.lower() == SUFFIX or (
        start[:2] == b"PK" and start[30:] == _MANIFEST.encode()
    )


def open_saved(path: Path, limits: Limits) -> ProfileData:
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check("decompressed_bytes", sum(m.file_size for m in archive.infolist()), path)
            manifest = _read_manifest(archive.read(_MANIFEST), path)
            tables = {
                table.name: _decoded(archive.read(f"{table.name}.parquet"), table, path, limits)
                for table in _STORED
                if table.name in manifest.tables
            }
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, pa.ArrowException),
        *(msgspec.DecodeError, KeyError, TypeError, ValueError),
    ) as error:
        cause = "it is empty" if not path.stat().st_size else error
        raise CaptureError(
            f"{path} is not a whole {SUFFIX} file ({cause}). Copy or save it again."
        ) from None
    return ProfileData(
        info=new_info(**manifest.info),
        origin_ns=manifest.origin_ns,
        sources=manifest.sources,
        module_parents=manifest.module_parents,
        **tables,
    )


def _read_manifest(data: bytes, path: Path) -> _Manifest:
    version = msgspec.json.decode(data, type=_Versioned).format_version
    if version > FORMAT_VERSION:
        raise CaptureError(
            f"{path} has format version {version}, which is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade asc_notebook to open it."
        )
    manifest = msgspec.json.decode(data, type=_Manifest)
    msgspec.convert(manifest.info, _Identity)
    return manifest


def _decoded(data: bytes, table: schema.Table, path: Path, limits: Limits) -> pd.DataFrame:
    file = parquet.ParquetFile(pa.BufferReader(data))
    limits.check("decompressed_bytes", file.metadata.num_rows * file.metadata.num_columns, path)
    stored = file.read()
    columns = {
        name: column.to_numpy()
        if pa.types.is_int64(column.type) and not column.null_count
        else column.to_pandas(types_mapper=_PANDAS_TYPES.get)
        for name, column in zip(stored.column_names, stored.columns, strict=True)
    }
    labels = columns.pop(_LABELS, None)
    frame = table.conform(pd.DataFrame(columns, copy=False))
    return frame if labels is None else frame.set_axis(labels)
