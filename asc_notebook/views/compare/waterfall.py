"""From the baseline's step to the current one, a bar for each change."""

from functools import partial
from itertools import accumulate

import pandas as pd
from bokeh.plotting import figure

from asc_notebook.analysis.compare.comparison import ComparisonData
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_us
from asc_notebook.views.compare.comparison import ROWS, heading, largest, signed
from asc_notebook.views.core import palette
from asc_notebook.views.core.bar_figure import BETTER, WORSE, bar_figure
from asc_notebook.views.core.view import View

_TITLE = tr("From the baseline's step to the current one")


def waterfall_view(data: ComparisonData, by: str | None = None) -> View:
    table = data.changes(by)
    if table.empty:
        return View(_TITLE, table.attrs["note"])
    step = data.figures().loc["step_us"]
    build = partial(_figure, largest(table, ROWS), step.baseline, step.current)
    return View(_TITLE, "", build, heading=heading(data))


def _figure(table: pd.DataFrame, baseline_us: float, current_us: float) -> figure:
    table = table[table.change_us != 0]
    levels_ns = [us * 1000 for us in accumulate(table.change_us, initial=baseline_us)]
    colors = [WORSE if us > 0 else BETTER for us in table.change_us]
    changes = [signed(us, format_us) for us in table.change_us]
    return bar_figure(
        names=[tr("Baseline"), *table["name"], tr("Current")],
        left=[0, *map(min, levels_ns, levels_ns[1:]), 0],
        right=[levels_ns[0], *map(max, levels_ns, levels_ns[1:]), current_us * 1000],
        colors=[palette.MERGED, *colors, palette.COMPUTE],
        texts=[format_us(baseline_us), *changes, format_us(current_us)],
        unit="ns",
    )
