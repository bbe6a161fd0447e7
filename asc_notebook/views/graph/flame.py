"""The flame graph of host or device time."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.analysis.graph.flame import CALL, flame
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.views.core import columns, palette
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, Panel, View
from asc_notebook.views.core.wording import totals_note
from asc_notebook.views.profile.indexes import Indexes

_TITLE = tr("Flame graph")
_SIDES = {"device": tr("Device time"), "host": tr("Host time")}
_NOTHING_TO_DRAW = {
    "host": tr("There is nothing to draw: no operator was recorded."),
    "device": tr("There is nothing to draw: no kernel was recorded."),
    None: tr("There is nothing to draw: no operator or kernel was recorded."),
}
_MOST_FRAMES, _DEEPEST = 4000, 48


def flame_view(indexes: Indexes, time: str | None = None) -> View:
    """`time` is `host` or `device`. By default the panel has both, and the figure the device's."""
    data = indexes.data
    if time not in (None, "host", "device"):
        raise ValueError(tr("time must be 'host' or 'device', not {time!r}").format(time=time))
    recorded = {"device": data.kernels.duration_ns.sum(), "host": data.ops.self_ns.sum()}
    sides = [side for side, total in recorded.items() if total > 0 and time in (None, side)]
    if not sides:
        hint = tr("A CPU profile has host time only.") if data.on_cpu and time == "device" else ""
        return View(_TITLE, prose(_NOTHING_TO_DRAW[time], hint))
    frames = cache(lambda side: flame(data, on_device=side == "device"))

    def describe(detail: float) -> Panel:
        tables = {side: _table(frames(side), int(_MOST_FRAMES * detail)) for side in sides}
        choices = [
            {"name": _SIDES[side], "time": side, "frames": columns.saved(table)}
            for side, table in tables.items()
        ]
        return {"kind": "flame", "link": indexes.link, "choices": choices}

    def build() -> Figure:
        from asc_notebook.views.graph.flame_figure import flame_figure

        return flame_figure(_table(frames(sides[0]), _MOST_FRAMES))

    note = prose(tr("Width is time over all calls."), totals_note(len(data.steps)))
    return View(_TITLE, note, build, describe, heading=heading(data))


def _table(frames: pd.DataFrame, most: int) -> dict[str, Any]:
    """The widest frames. None is wider than its parent, so each keeps its ancestors."""
    frames = frames[frames.depth < _DEEPEST]
    frames = frames.sort_values(["total_ns", "depth"], ascending=[False, True])[:most].sort_index()
    names = [clipped(name, 160) for name in frames["name"]]
    is_call = (frames.kind == CALL).to_numpy(bool)
    return {
        "name": names,
        "color": np.where(is_call, [palette.color_of(name) for name in names], palette.SCOPE),
        "depth": frames.depth.to_numpy("int64"),
        "left": frames.left_ns.to_numpy("int64"),
        "width": frames.total_ns.to_numpy("int64"),
        "count": frames["count"].to_numpy("int64"),
    }
