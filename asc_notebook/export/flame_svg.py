"""A flame graph as SVG, with no script in it."""

import re
from typing import BinaryIO
from xml.etree.ElementTree import Element, ElementTree, SubElement

from asc_notebook.analysis.graph.flame import CALL, flame
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.typography import cut, width_of
from asc_notebook.common.units import counted, format_ns, format_share
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core import palette
from asc_notebook.views.core.overview import heading

_WIDTH, _MARGIN, _TOP, _ROW, _LETTER = 1200, 10, 48, 18, 6.7
_NARROWEST_PX = 0.1
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_flame(data: ProfileData, file: BinaryIO) -> None:
    """Draw device time where there are kernels, and else host time."""
    frames = flame(data, on_device=not data.kernels.empty)
    total = int(frames.total_ns.max()) if len(frames) else 0
    scale = (_WIDTH - 2 * _MARGIN) / max(total, 1)
    shown = frames[frames.total_ns * scale >= _NARROWEST_PX]
    height = _TOP + _ROW * (int(shown.depth.max()) + 1 if len(shown) else 0) + _MARGIN
    size = {"width": str(_WIDTH), "height": str(height), "viewBox": f"0 0 {_WIDTH} {height}"}
    svg = Element("svg", size, xmlns="http://www.w3.org/2000/svg", style="font: 11px monospace")
    SubElement(svg, "rect", width="100%", height="100%", fill="white")
    note = tr("Width is time, summed over all calls.")
    if not total:
        note = tr("No kernel or operator was recorded.")
    if len(shown) < len(frames):
        left_out = counted(len(frames) - len(shown), "frame", "frames")
        note = prose(note, tr("{frames} too narrow to draw.").format(frames=left_out))
    _write(svg, _MARGIN, 18, heading(data)).set("style", "font: bold 14px sans-serif")
    _write(svg, _MARGIN, 36, note)
    for name, kind, depth, left_ns, time_ns, _ in shown.itertuples(index=False):
        left, top, width = _MARGIN + left_ns * scale, _TOP + depth * _ROW, time_ns * scale
        frame = SubElement(svg, "g")
        figures = f"{format_ns(time_ns)}, {format_share(time_ns / total)}"
        SubElement(frame, "title").text = _NOT_XML.sub("\ufffd", f"{name} ({figures})")
        box = {"x": f"{left:.2f}", "y": str(top), "width": f"{width:.2f}", "height": str(_ROW - 1)}
        fill = palette.color_of(name) if kind == CALL else palette.SCOPE
        SubElement(frame, "rect", box, fill=fill, style="stroke: white; stroke-width: 0.3")
        if label := _fitted(name, width - 6):
            _write(frame, left + 3, top + 12, label)
    ElementTree(svg).write(file, encoding="utf-8", xml_declaration=True)


def _write(parent: Element, left: float, baseline: float, text: str) -> Element:
    node = SubElement(parent, "text", x=f"{left:.2f}", y=str(baseline))
    node.text = _NOT_XML.sub("\ufffd", text)
    return node


def _fitted(name: str, room_px: float) -> str:
    room = int(room_px / _LETTER)
    return cut(name, room) if room > 3 or width_of(name) <= room else ""
