"""The views on the time axis: the timeline's lanes, the memory curve and utilization."""

from functools import cache, partial

from asc_notebook.algorithms.intervals import timed
from asc_notebook.analysis.timeline.curves import Track
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import counted, format_bytes
from asc_notebook.tables.memory.absence import why_no_memory
from asc_notebook.tables.profile_data import ProfileData, memory_title
from asc_notebook.tables.remedies import remedy
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, Panel, View
from asc_notebook.views.memory.curve import curve_view
from asc_notebook.views.png.timeline_picture import timeline_picture
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline.panel import SNAPSHOT_BARS, time_panel
from asc_notebook.views.timeline.path import path_or_why_not


def timeline_view(indexes: Indexes, critical_path: bool | int = False) -> View:
    """Host threads and device streams, with a row for each level of nesting.

    It opens on the critical path of the step with that number, or with True of the median step.
    """
    data, count, title = indexes.data, len(indexes.lanes), tr("Timeline")
    step = None if isinstance(critical_path, bool) else critical_path
    asked = None if critical_path is False else indexes.paths.of(step)
    find_path = cache(lambda: asked or path_or_why_not(indexes, None))
    if not count:
        if data.kernels.empty and data.ops.empty:
            return View(title, tr("There is nothing to draw: no operator or kernel was recorded."))
        why = tr("There is no timeline, since no start times were recorded: load the whole folder.")
        return View(title, why)
    note = tr("{spans}.").format(spans=counted(len(data.events), "span", "spans"))
    if data.events.empty:
        note = tr("{kernels} from the kernel table; the capture has no trace.")
        note = note.format(kernels=counted(len(timed(data.kernels)), "kernel", "kernels"))
    if count > SNAPSHOT_BARS:
        note = prose(note, tr("Thin bars merge short spans."))
    tracks = {memory_title(data.info): indexes.memory, tr("Utilization"): indexes.utilization}

    def build() -> Figure:
        from asc_notebook.views.timeline.figures import timeline_figure

        return timeline_figure(indexes)

    def describe(detail: float) -> Panel:
        path = find_path()
        panel = time_panel(
            indexes, tracks, True, detail, path=None if isinstance(path, str) else path
        )
        return panel | {"starts_on_path": True} if asked else panel

    paint = partial(timeline_picture, indexes)
    return View(title, note, build, describe, paint, heading=heading(data))


def memory_view(indexes: Indexes) -> View:
    data, title = indexes.data, memory_title(indexes.data.info)
    if not indexes.memory or indexes.stack.memory.curve.empty:
        return View(title, why_no_memory(data, "memory"))
    stack = indexes.stack
    size = format_bytes(stack.allocated.peak)
    peaks = [tr("{size} allocated").format(size=size)]
    if "measure" in stack.memory.info:
        peaks = [tr("{size} reserved").format(size=size)]
    elif len(stack.reserved.time):
        peaks.append(tr("{size} reserved").format(size=format_bytes(stack.reserved.peak)))
    note = tr("At the peak, {peaks}.").format(peaks=COMMA.join(peaks))
    if data.on_cpu:
        note = prose(note, tr("On the CPU only what is allocated while recording counts."))
    view = curve_view(indexes, title, prose(note, stack.memory.doubt))
    view.heading = heading(data)
    return view


def utilization_view(indexes: Indexes) -> View:
    data, tracks, title = indexes.data, indexes.utilization, tr("Utilization")
    if not tracks:
        return View(title, tr("There is nothing to draw: no timed kernel was recorded."))
    note = tr("Busy is the share of the time in which a kernel ran.")
    if data.on_cpu:
        note = tr("The share of the time in which a PyTorch operator ran on any thread.")
    elif data.info["backend"] == "npu":
        kinds = {track.kind for track in tracks}
        note = prose(note, _pipes_note(data, kinds), _samples_note(data, kinds))
    return _curves_view(indexes, title, note, tracks)


def _pipes_note(data: ProfileData, kinds: set[str]) -> str:
    if "pipes" in kinds:
        return tr("Cube and vector use is each kernel's pipe time, spread over the kernel.")
    return prose(tr("Cube and vector use were not recorded."), remedy("counters", data.info))


def _samples_note(data: ProfileData, kinds: set[str]) -> str:
    """Say which of the tracks that the device samples are missing, and how to get them."""
    if {"bandwidth", "clock"} <= kinds:
        return ""
    if "bandwidth" in kinds:
        missing = tr("The clock is missing.")
    elif "clock" in kinds:
        missing = tr("HBM bandwidth is missing.")
    else:
        missing = tr("HBM bandwidth and the clock are missing.")
    if data.events.empty:
        return prose(missing, tr("Load a capture that has its trace."))
    return prose(missing, remedy("types" if "bandwidth" in kinds else "memory", data.info))


def _curves_view(indexes: Indexes, title: str, note: str, tracks: list[Track]) -> View:
    def build() -> Figure:
        from asc_notebook.views.timeline.figures import curves_figure

        return curves_figure(indexes, title, tracks)

    describe = partial(time_panel, indexes, {title: tracks}, False)
    return View(title, note, build, describe, heading=heading(indexes.data))
