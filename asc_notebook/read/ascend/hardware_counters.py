"""One name and unit for each AI Core counter, whichever chip or format recorded it."""

import re
import unicodedata
from typing import NamedTuple

_COUNTER = re.compile(r"(?P<stem>[a-z0-9_/]+?)_*(?:\((?P<unit>[^)]*)\))?$")
# A counter's name has one of these as a whole word; `Iteration` and `Duration` hold "ratio".
_MEASURE = re.compile(
    r"(?<![a-z])(time|ratio|rate|cycles|bw|fops|hits?|miss|victim|allocate|datas?|utilization"
    r"|bound)(?![a-z])"
)
# Chips with one kind of core write no prefix. These pipes belong to the vector core on newer ones.
_VECTOR_PIPES = ("vec", "mte3", "ub_")
# Such columns describe or identify the task, whatever other word they hold.
_OTHER_COLUMN = re.compile(
    r"^(task|wait|start|end|stop|step|iteration|input|output)_|_(id|index|name|types?|formats?)$"
)
_RENAMED = {
    "aicore_time": "aic_time",
    "aic_total_time": "aic_time",
    "aiv_total_time": "aiv_time",
    "total_time": "aic_time",
}
_UNITS = {
    "us": ("ns", 1000.0),
    "ms": ("ns", 1e6),
    "ns": ("ns", 1.0),
    "%": ("ratio", 0.01),
    "gb/s": ("gb_per_s", 1.0),
    "b/s": ("gb_per_s", 1e-9),
    "kb": ("bytes", 1024.0),
}
_UNPREFIXED = ("cube_utilization", "memory_bound")


class HardwareCounter(NamedTuple):
    name: str
    # The recorded values times this are in the unit that ends the name.
    scale: float


def hardware_counter(recorded: str) -> HardwareCounter | None:
    """Return the counter that a column holds, or None if it is no counter.

    For example, `mac_time(us)` and `aic_mac_time(us)` are both `aic_mac_ns`.
    """
    plain = unicodedata.normalize("NFKC", recorded).strip().lower().replace("μ", "u")
    parts = _COUNTER.match(re.sub(r"\s+", "_", plain))
    if not parts or not _MEASURE.search(parts["stem"]) or _OTHER_COLUMN.search(parts[0]):
        return None
    # The 310B writes `mac_exe_ratio`.
    stem = re.sub(r"_extra$|_exe(?=_)", "", _RENAMED.get(parts["stem"], parts["stem"]))
    stem = stem.replace("/", "_")
    if not stem.startswith(("aic_", "aiv_", *_UNPREFIXED)):
        stem = ("aiv_" if stem.startswith(_VECTOR_PIPES) else "aic_") + stem
    unit, scale = _UNITS.get(parts["unit"], (None, 1.0))
    if unit:
        stem = re.sub(r"_(time|bw|datas?)$", "", stem) + f"_{unit}"
    return HardwareCounter(re.sub(r"_rate$", "_ratio", stem), scale)
