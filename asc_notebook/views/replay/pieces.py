"""The kinds of piece on a critical path, in words and colours."""

from collections.abc import Mapping

from asc_notebook.common.messages import tr
from asc_notebook.common.typography import bracketed
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.views.core import palette
from asc_notebook.views.core.overview import SplitPart

# Each kind's name as a label and within a sentence.
KINDS = {
    "host": (tr("Host"), tr("host work")),
    "launch": (tr("Launch"), tr("launches and gaps")),
    "kernel": (tr("Kernels"), tr("kernels")),
    "communication": (tr("Communication"), tr("communication")),
}


def shares(kinds_ns: Mapping[str, float]) -> dict[str, float]:
    """The share of each kind that has any time, largest first."""
    total_ns = sum(kinds_ns.values())
    ranked = sorted(kinds_ns.items(), key=lambda item: -item[1])
    return {kind: time_ns / total_ns for kind, time_ns in ranked if time_ns > 0}


def split(kinds_ns: Mapping[str, float]) -> list[SplitPart]:
    parts = []
    for kind, share in shares(kinds_ns).items():
        figures = bracketed(format_ns(kinds_ns[kind]), format_share(share))
        parts.append(SplitPart(f"{KINDS[kind][0]} {figures}", share, palette.PATH[kind]))
    return parts
