"""Bounds on what a reader accepts, so that a hostile or broken file is refused quickly."""

from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path

from asc_notebook.common.errors import RefusalError
from asc_notebook.common.messages import tr

# Real captures stay far below this, however large they are.
MOST_GROWTH = 1000
_OBJECT_BYTES = 64
_FAULTS = {
    "decompressed_bytes": tr("unpacks to more than {:,} bytes"),
    "expanded_bytes": tr("would grow over {most_growth:,} times, to more than {{:,}} bytes").format(
        most_growth=MOST_GROWTH
    ),
    "nesting": tr("nests deeper than {:,} levels"),
    "call_depth": tr("has calls or modules nested deeper than {:,} levels"),
    "field_bytes": tr("has a field longer than {:,} bytes"),
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds for `load`, `load_cluster` and `load_snapshot`, each well above any real capture.

    decompressed_bytes: the most that one archive or compressed file may unpack to.
    expanded_bytes: the most that a file may grow to, where that is over 1,000 times its size.
    nesting: how deep JSON lists and objects may nest.
    call_depth: how deep spans, operators and modules may nest.
    field_bytes: the longest trace event, table cell or stored text.
    """

    decompressed_bytes: int = 64 * 2**30
    nesting: int = 64
    field_bytes: int = 16 * 2**20
    expanded_bytes: int = 2**30
    call_depth: int = 4000

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and value >= 1 and value % 1 == 0):
                raise ValueError(
                    tr("{name} must be a positive whole number, not {value!r}").format(
                        name=limit.name, value=value
                    )
                )
            object.__setattr__(self, limit.name, int(value))

    def check(self, limit: str, found: int, file: Path) -> None:
        if found > getattr(self, limit):
            raise self.exceeded(limit, file)

    def check_growth(self, grown_bytes: int, file: Path, stored_bytes: int) -> None:
        """Refuse a small file that stands for a great deal. A large capture is merely large."""
        if grown_bytes > MOST_GROWTH * stored_bytes:
            self.check("expanded_bytes", grown_bytes, file)

    def exceeded(self, limit: str, file: Path) -> RefusalError:
        return RefusalError(
            tr(
                "{file} {format}, which is the limit. If the file is sound, raise it with "
                "limits=Limits({limit}=...) or --limit {limit}=N."
            ).format(file=file, format=_FAULTS[limit].format(getattr(self, limit)), limit=limit)
        )


def decoded_bytes(json: bytes) -> int:
    """About what JSON takes as Python objects."""
    return len(json) + _OBJECT_BYTES * sum(map(json.count, (b",", b"[", b"{")))
