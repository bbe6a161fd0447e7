"""Saves and opens `.npuprof` files. docs/captures.md describes the format."""

import lzma
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.limits import Limits, decoded_bytes
from asc_notebook.common.messages import tr
from asc_notebook.store.atomic import replacing
from asc_notebook.store.saved_tables import SavedTable, encoded
from asc_notebook.tables import schema
from asc_notebook.tables.profile_data import TYPE_TOTALS, ProfileData, new_info
from asc_notebook.tables.saved_info import check_info

SUFFIX = ".npuprof"
FORMAT_VERSION = 1
_MANIFEST = "npuprof.json"
_STORED = (*schema.TABLES, schema.API_TOTALS, schema.DATAFLOW, TYPE_TOTALS)


class _Versioned(msgspec.Struct):
    format_version: int


class _Manifest(_Versioned):
    origin_ns: int
    info: dict[str, Any]
    tables: list[str]
    # Stands for the name of the .npuprof file that this one was made from.
    copy_of: str | None = None
    sources: dict[str, str] = {}
    module_parents: dict[str, str] = {}


def checked_path(path: Path) -> Path:
    """Insisting on the suffix keeps a slip from overwriting a capture."""
    if path.suffix.lower() != SUFFIX:
        raise ValueError(tr("{path} must end in {suffix}").format(path=path, suffix=SUFFIX))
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
    with replacing(checked_path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(
            _MANIFEST, msgspec.json.encode(manifest, enc_hook=str), zipfile.ZIP_DEFLATED
        )
        for name in filled:
            archive.writestr(f"{name}.parquet", encoded(getattr(data, name)))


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
            _check_size(sum(member.file_size for member in archive.infolist()), path, limits)
            manifest = _read_manifest(archive.read(_MANIFEST), path, limits)
            tables = _read_tables(archive, manifest.tables, path, limits)
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, pa.ArrowException),
        *(lzma.LZMAError, msgspec.DecodeError, KeyError, TypeError, ValueError),
    ) as error:
        cause = tr("it is empty") if not path.stat().st_size else error
        raise CaptureError(
            tr("{path} is not a whole {suffix} file ({cause}). Copy or save it again.").format(
                path=path, suffix=SUFFIX, cause=cause
            )
        ) from None
    return ProfileData(
        info=new_info(**manifest.info),
        origin_ns=manifest.origin_ns,
        sources=manifest.sources,
        module_parents=manifest.module_parents,
        **tables,
    )


def _read_manifest(data: bytes, path: Path, limits: Limits) -> _Manifest:
    _check_size(decoded_bytes(data), path, limits)
    version = msgspec.json.decode(data, type=_Versioned).format_version
    if version > FORMAT_VERSION:
        raise CaptureError(
            tr(
                "{path} has format version {version}, which is newer than this release reads "
                "({format_version}). Upgrade asc_notebook to open it."
            ).format(path=path, version=version, format_version=FORMAT_VERSION)
        )
    manifest = msgspec.json.decode(data, type=_Manifest)
    check_info(manifest.info, path, limits)
    return manifest


def _read_tables(
    archive: zipfile.ZipFile, names: list[str], path: Path, limits: Limits
) -> dict[str, pd.DataFrame]:
    saved = {
        table.name: SavedTable(archive.read(f"{table.name}.parquet"), table)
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
    limits.check_growth(size, path, path.stat().st_size)
    limits.check("decompressed_bytes", size, path)
