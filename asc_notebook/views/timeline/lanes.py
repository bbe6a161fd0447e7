"""The timeline: host threads and device streams, a row for each level of nesting."""

from functools import partial

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, View
from asc_notebook.views.png.timeline_picture import timeline_picture
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline.panel import SNAPSHOT_BARS, time_panel


def timeline_view(indexes: Indexes) -> View:
    data, count = indexes.data, len(indexes.lanes)
    if not count:
        if len(data.kernels) or len(data.ops):
            why = tr(
                "There is no timeline, since no start times were recorded: load the whole folder."
            )
        else:
            why = tr("There is nothing to draw: no operator or kernel was recorded.")
        return View("Timeline", why)
    note = f"{counted(len(data.events), 'span', 'spans')}."
    if data.events.empty:
        note = tr("{kernels} from the kernel table; the capture has no trace.").format(
            kernels=counted(count, "kernel", "kernels")
        )
    if count > SNAPSHOT_BARS:
        note += tr(" Thin bars merge short spans.")
    tracks = {"Memory": indexes.memory, "Utilization": indexes.utilization}

    def build() -> Figure:
        from asc_notebook.views.timeline.figures import timeline_figure

        return timeline_figure(indexes)

    describe, paint = partial(time_panel, indexes, tracks, True), partial(timeline_picture, indexes)
    return View("Timeline", note, build, describe, paint, heading=heading(data))
