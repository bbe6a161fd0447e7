"""Bounds on what a reader accepts, so that a hostile or broken file is refused quickly."""

from dataclasses import dataclass, fields
from pathlib import Path

from asc_notebook.tables.errors import RefusalError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds for `load`, each well above any real capture.

    decompressed_bytes: the most that one archive or compressed file may unpack to.
    nesting: how deep JSON lists and objects may nest.
    field_bytes: the longest trace event, table cell or stored text.
    """

    decompressed_bytes: int = 64 * 2**30
    nesting: int = 64
    field_bytes: int = 16 * 2**20

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise ValueError(f"{limit.name} must be a positive whole number, not {value!r}")

    def check(self, limit: str, found: int, file: Path) -> None:
        if found > getattr(self, limit):
            raise self.exceeded(limit, file)

    def exceeded(self, limit: str, file: Path) -> RefusalError:
        fault = {
            "decompressed_bytes": "unpacks to more than {:,} bytes",
            "nesting": "nests deeper than {:,} levels",
            "field_bytes": "has a field longer than {:,} bytes",
        }[limit].format(getattr(self, limit))
        return RefusalError(
            f"{file} {fault}, which is the limit. If the file is sound, raise it with "
            f"load(..., limits=Limits({limit}=...)) or --limit {limit}=N."
        )
