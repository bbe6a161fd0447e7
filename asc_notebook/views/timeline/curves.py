"""The memory curve and utilization, on the timeline's time axis."""

from functools import partial

from asc_notebook.analysis.timeline.curves import Track
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes
from asc_notebook.tables.remedies import remedy
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, View
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline.panel import time_panel


def memory_view(indexes: Indexes) -> View:
    data = indexes.data
    if not indexes.memory:
        if data.info["options"].get("memory"):
            return View("Memory", tr("Nothing was allocated or freed while recording."))
        return View(
            "Memory",
            tr("No memory was recorded: {remedy}.").format(remedy=remedy("memory", data.info)),
        )
    curves = indexes.memory[0].curves
    peaks = ", ".join(f"{format_bytes(c.peak)} {name.lower()}" for name, c in curves.items())
    note = tr("At the peak, {peaks}.").format(peaks=peaks)
    if data.on_cpu:
        note += tr(" On the CPU only what is allocated while recording counts.")
    return _view(indexes, "Memory", note, indexes.memory)


def utilization_view(indexes: Indexes) -> View:
    data, tracks = indexes.data, indexes.utilization
    if not tracks:
        return View("Utilization", tr("There is nothing to draw: no timed kernel was recorded."))
    names = [track.name for track in tracks]
    notes = [tr("Busy is the share of the time in which a kernel ran.")]
    if data.on_cpu:
        notes = [tr("The share of the time in which a PyTorch operator ran on any thread.")]
    elif data.info["backend"] == "npu":
        if "Cube and vector" in names:
            notes.append(
                tr("Cube and vector use is each kernel's pipe time, spread over the kernel.")
            )
        else:
            notes.append(
                tr("For cube and vector use, {remedy}.").format(
                    remedy=remedy("counters", data.info)
                )
            )
        if "HBM bandwidth" not in names or "Clock" not in names:
            missing = " and ".join(n for n in ("HBM bandwidth", "Clock") if n not in names)
            how = remedy("memory" if "HBM" in missing else "types", data.info)
            if data.events.empty:
                how = tr("load a capture that has its trace")
            notes.append(
                tr("For {replace}, {how}.").format(
                    replace=missing.replace("Clock", "the clock"), how=how
                )
            )
    return _view(indexes, "Utilization", " ".join(notes), tracks)


def _view(indexes: Indexes, title: str, note: str, tracks: list[Track]) -> View:
    def build() -> Figure:
        from asc_notebook.views.timeline.figures import curves_figure

        return curves_figure(indexes, title, tracks)

    describe = partial(time_panel, indexes, {title: tracks}, False)
    return View(title, note, build, describe, heading=heading(indexes.data))
