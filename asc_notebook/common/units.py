"""Figures as people read them."""

from collections.abc import Sequence

import pandas as pd

from asc_notebook.common.messages import tr, tr_count
from asc_notebook.common.typography import LIST_COMMA

UNKNOWN = tr("n/a")


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def format_ns(duration_ns: float) -> str:
    if pd.isna(duration_ns):
        return UNKNOWN
    for size, unit in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")):
        if abs(duration_ns) >= size * 0.9995:
            return f"{_three_digits(duration_ns / size)} {unit}"
    return f"{duration_ns:.0f} ns"


def format_us(duration_us: float) -> str:
    return format_ns(duration_us * 1000)


def format_moment(since_zero_ns: float) -> str:
    """A moment on the time axis, to the nanosecond, as `formatMoment` in units.ts writes it."""
    if pd.isna(since_zero_ns):
        return UNKNOWN
    unit = format_ns(since_zero_ns).rpartition(" ")[2]
    groups = ("ns", "µs", "ms", "s").index(unit)
    whole, fraction = divmod(abs(int(since_zero_ns)), 1000**groups)
    digits = f"{fraction:0{4 * groups - 1}_}".replace("_", "\u202f") if groups else ""
    return f"{'-' * int(since_zero_ns < 0)}{whole}{digits and '.'}{digits} {unit}"


def format_bytes(size: float) -> str:
    if pd.isna(size):
        return UNKNOWN
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if abs(size) >= 2**power:
            return f"{_three_digits(size / 2**power)} {unit}"
    return f"{size:.0f} B"


def format_share(share: float) -> str:
    """A percentage that never rounds a part to nothing, and has a decimal near 0% and 100%."""
    if pd.isna(share):
        return UNKNOWN
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def counted(count: int, one: str, many: str) -> str:
    """A number with its noun, such as `3 steps`. If a verb must agree too, use `tr_count`."""
    return f"{count:,} {tr_count(one, many, count)}"


def listed(values: Sequence[object], most: int = 8) -> str:
    """Join the first values with commas, and count the rest."""
    first, more = LIST_COMMA.join(map(str, values[:most])), len(values) - most
    return tr("{first} and {more:,} more").format(first=first, more=more) if more > 0 else first
