"""The timeline: host threads and device streams, a row for each level of nesting."""

from functools import partial

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, View
from asc_notebook.views.png.timeline_picture import timeline_picture
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline.panel import SNAPSHOT_BARS, time_panel


def timeline_view(indexes: Indexes) -> View:
    data, count, title = indexes.data, len(indexes.lanes), tr("Timeline")
    if not count:
        if data.kernels.empty and data.ops.empty:
            return View(title, tr("There is nothing to draw: no operator or kernel was recorded."))
        why = tr("There is no timeline, since no start times were recorded: load the whole folder.")
        return View(title, why)
    note = tr("{spans}.").format(spans=counted(len(data.events), "span", "spans"))
    if data.events.empty:
        note = tr("{kernels} from the kernel table; the capture has no trace.")
        note = note.format(kernels=counted(count, "kernel", "kernels"))
    if count > SNAPSHOT_BARS:
        note = prose(note, tr("Thin bars merge short spans."))
    tracks = {tr("Memory"): indexes.memory, tr("Utilization"): indexes.utilization}

    def build() -> Figure:
        from asc_notebook.views.timeline.figures import timeline_figure

        return timeline_figure(indexes)

    describe, paint = partial(time_panel, indexes, tracks, True), partial(timeline_picture, indexes)
    return View(title, note, build, describe, paint, heading=heading(data))
