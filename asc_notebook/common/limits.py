"""Bounds on what a reader accepts, so that a hostile or broken file is refused quickly."""

from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path

from asc_notebook.common.errors import RefusalError, refusal
from asc_notebook.common.messages import prose, tr

# Real captures grow far less than this many times when they are read, however large they are.
MOST_GROWTH = 1000
# About what one Python object takes.
_OBJECT_BYTES = 64
_FAULTS = {
    "decompressed_bytes": tr("{file} unpacks to more than {most:,} bytes, which is the limit."),
    "expanded_bytes": tr(
        "{file} would grow over {growth:,} times, to more than {most:,} bytes, which is the limit."
    ),
    "nesting": tr("{file} nests deeper than {most:,} levels, which is the limit."),
    "call_depth": tr(
        "{file} has calls or modules nested deeper than {most:,} levels, which is the limit."
    ),
    "field_bytes": tr("{file} has a field longer than {most:,} bytes, which is the limit."),
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds for `load` and the other loaders, each well above any real capture.

    Args:
        decompressed_bytes: The most that one archive or compressed file may unpack to.
        nesting: How deep JSON lists and objects, or an archive's folders, may nest.
        field_bytes: The longest trace event, table cell or stored text.
        expanded_bytes: The most that a file may grow to, where that is over 1,000 times its size.
        call_depth: How deep spans, operators and modules may nest.

    Raises:
        ValueError: A limit is not a positive whole number.

    Example:
        >>> prof = an.load("capture", limits=an.Limits(nesting=100))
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
                message = tr("{name} must be a positive whole number, not {value!r}")
                raise refusal(ValueError(message.format(name=limit.name, value=value)))
            object.__setattr__(self, limit.name, int(value))

    def check(self, limit: str, found: int, file: Path) -> None:
        """Refuse the file if `found` is over the limit of that name."""
        if found > getattr(self, limit):
            raise self.exceeded(limit, file)

    def check_growth(self, grown_bytes: int, file: Path, stored_bytes: int) -> None:
        """Refuse a small file that stands for a great deal. A large capture is merely large."""
        if grown_bytes > MOST_GROWTH * stored_bytes:
            self.check("expanded_bytes", grown_bytes, file)

    def check_unpacked(self, size: int, file: Path, stored_bytes: int) -> None:
        """Refuse a packed file that holds too much, outright or for its size."""
        self.check_growth(size, file, stored_bytes)
        self.check("decompressed_bytes", size, file)

    def exceeded(self, limit: str, file: Path) -> RefusalError:
        """Return the error to raise for a file that is over the limit of that name."""
        fault = _FAULTS[limit].format(file=file, most=getattr(self, limit), growth=MOST_GROWTH)
        remedy = tr(
            "If the file is sound, raise it with limits=Limits({limit}=...) or --limit {limit}=N."
        )
        return RefusalError(prose(fault, remedy.format(limit=limit)))


def decoded_bytes(json: bytes) -> int:
    """Estimate the memory that this JSON takes as Python objects."""
    return len(json) + _OBJECT_BYTES * (len(json) - len(json.translate(None, b",[{")))
