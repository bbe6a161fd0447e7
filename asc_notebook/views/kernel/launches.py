"""The duration of each launch, which shows the noise and any launch that stands out."""

from functools import partial

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, Range1d, UIElement

from asc_notebook.analysis.kernel.launch import Launch
from asc_notebook.common.messages import prose, tr, tr_in
from asc_notebook.common.units import format_ns
from asc_notebook.views.core import palette
from asc_notebook.views.core.figures import inked, name_ticks, new_figure
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import cells_of

_MOST_LABELLED = 12


def launches_view(launch: Launch) -> View | None:
    launches = launch.data.launches.dropna(subset="duration_ns")
    if len(launches) < 2:
        return None
    times = launches.duration_ns.astype("float64")
    least, median, most = map(format_ns, times.quantile([0, 0.5, 1]))
    spread = tr("{count:,} launches take {least} to {most}, with a median of {median}.")
    if least == most:
        spread = tr("{count:,} launches take {median} each.")
    spread = spread.format(count=len(times), least=least, most=most, median=median)
    unlike = tr("Their numbers of blocks differ, so they may not do the same work.")
    shown = tr("All other figures are of launch {number}; `launch=` chooses another.")
    note = prose(
        spread, unlike if launches.blocks.nunique() > 1 else "", shown.format(number=launch.number)
    )
    return View(tr("Launches"), note, partial(_figure, launches, launch.number), _text=note)


def _figure(launches: pd.DataFrame, number: int) -> UIElement:
    places, times = np.arange(len(launches)), launches.duration_ns.to_numpy("float64")
    is_shown = (launches.launch == number).to_numpy()
    top = float(times.max()) or 1
    plot = new_figure(
        220,
        y_unit="ns",
        x_range=Range1d(-0.6, len(launches) - 0.4),
        y_range=Range1d(0, top * 1.2),
        x_axis_label=tr_in("kernel", "Launch"),
        tools="xpan,xbox_zoom,reset",
    )
    plot.xgrid.visible = False
    every = -(-len(launches) // _MOST_LABELLED)
    name_ticks(plot.xaxis, places[::every], map(str, launches.launch[::every]))
    source = {
        "x": places,
        "time": times,
        "color": np.where(is_shown, palette.COMPUTE, palette.IDLE).tolist(),
        "launch": launches.launch.to_numpy("int64"),
        "text": list(map(format_ns, times)),
        "blocks": cells_of(launches.blocks, "{:,}"),
        "clock": cells_of(launches.clock_mhz, "{:,.0f} MHz"),
    }
    width = 0.6 if every == 1 else 1
    bars = plot.vbar("x", width, "time", fill_color="color", line_color=None, source=source)
    labelled = is_shown | (every == 1)
    marked = tr("{time} (shown)")
    texts = [
        marked.format(time=format_ns(time)) if is_marked else format_ns(time)
        for time, is_marked in zip(times[labelled], is_shown[labelled], strict=True)
    ]
    # Among many bars, a label must clear its neighbours, and a line leads down from it.
    heights = times[labelled] if every == 1 else np.full(labelled.sum(), top * 1.04)
    if every > 1:
        plot.segment(places[labelled], 0, places[labelled], heights, color=palette.COMPUTE, width=2)
    third = int(3 * is_shown.argmax() / len(launches))
    align = "center" if every == 1 else ("left", "center", "right")[third]
    style = {"text_align": align, "text_baseline": "middle", "text_font_size": "11px"}
    inked(plot.text(places[labelled], heights + top * 0.07, texts, **style).glyph, "text_color")
    tooltips = [
        (tr_in("kernel", "Launch"), "@launch{0}"),
        (tr("Time"), "@text"),
        (tr("Blocks"), "@blocks"),
        (tr("Clock"), "@clock"),
    ]
    plot.add_tools(HoverTool(renderers=[bars], tooltips=tooltips))
    return plot
