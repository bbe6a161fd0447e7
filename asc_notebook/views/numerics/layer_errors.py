"""How far two models differ, layer by layer."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, Range1d, UIElement

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.views.core import figures, palette
from asc_notebook.views.core.overview import TextTable
from asc_notebook.views.core.report import report_bundle
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import notices_of, tensor_text, text, without_blank_columns

_MOST_ROWS, _ROWS_BEFORE, _MOST_POINTS = 10, 3, 1500
_TOOLTIPS = [("Module", "@module"), ("Relative error", "@error"), ("Cosine", "@cosine")]


def layers_bundle(
    heading: str, table: pd.DataFrame, tolerance: float, problems: pd.DataFrame
) -> dict[str, Any]:
    past = np.flatnonzero(~table.within_tolerance)
    if len(past):
        first = table.iloc[past[0]]
        how = text(first.note) or tr("a relative error of {relative_error:.3g}").format(
            relative_error=first.relative_error
        )
        verdict = tr(
            "{name} is the first layer past the tolerance of {tolerance:g}: {how}."
        ).format(name=_name(first), tolerance=tolerance, how=how)
        start = max(0, past[0] - _ROWS_BEFORE)
        shown, title = table[start : start + _MOST_ROWS], tr("Around that layer")
    else:
        worst = table.iloc[table.relative_error.argmax()]
        verdict = tr(
            "Every layer is within the tolerance of {tolerance:g}. The largest relative error is "
            "{relative_error:.3g}, in {name}."
        ).format(tolerance=tolerance, relative_error=worst.relative_error, name=_name(worst))
        shown, title = table.nlargest(_MOST_ROWS, "relative_error").sort_index(), "Largest errors"
    parts: list[View | TextTable] = [error_view(table, tolerance), _table(shown, title, len(table))]
    heading = f"{heading} · {counted(len(table), 'layer', 'layers')}"
    return report_bundle(heading, verdict, notices_of(problems), parts)


def _name(row: Any) -> str:
    name = row.module if row.module == row.type else f"{row.module} ({row.type})"
    return name if row.call == 1 else f"{name}, call {row.call}"


def _table(shown: pd.DataFrame, title: str, count: int) -> TextTable:
    rows = [
        [
            _name(row),
            tensor_text(row.shape, row.dtype),
            "n/a" if pd.isna(row.cosine) else f"{row.cosine:.6f}",
            *(
                f"{e:.3g}" if np.isfinite(e) else "n/a"
                for e in (row.max_abs_error, row.relative_error)
            ),
            text(row.note) or ("" if row.within_tolerance else tr("past the tolerance")),
        ]
        for row in shown.itertuples()
    ]
    columns = ["Module", "Output", "Cosine", tr("Max abs. error"), "Relative error", ""]
    note = tr("All {count:,} rows are in `table`.").format(count=count) if count > len(rows) else ""
    return without_blank_columns(TextTable(columns, rows, note, title if note else ""))


def error_view(table: pd.DataFrame, tolerance: float) -> View:
    notes = []
    if (table.relative_error == 0).any():
        notes.append(tr("Exact matches lie along the bottom."))
    if np.isinf(table.relative_error).any():
        notes.append(tr("Layers that cannot be compared lie along the top."))
    if len(table) > _MOST_POINTS:
        stretch = np.arange(len(table)) * _MOST_POINTS // len(table)
        table = table.loc[table.relative_error.groupby(stretch).idxmax()]
        notes.append(tr("Of neighbouring layers, the worst is drawn."))
    return View("Relative error", " ".join(notes), partial(_figure, table, tolerance))


def _figure(table: pd.DataFrame, tolerance: float) -> UIElement:
    errors = table.relative_error.to_numpy()
    known = np.append(errors, tolerance)
    known = known[np.isfinite(known) & (known > 0)]
    low, high = (known.min() / 10, known.max() * 10) if len(known) else (1e-8, 1)
    plot = figures.new_figure(
        240,
        y_axis_type="log",
        y_range=Range1d(float(low / 2), float(high * 2)),
        x_axis_label=tr("Layer, in the order of finishing"),
    )
    x, y = table.index.to_numpy("float64"), errors.clip(low, high)
    plot.line(x, y, color=palette.IDLE)
    if tolerance:
        style = {"color": palette.MERGED, "line_dash": "dashed", "legend_label": "Tolerance"}
        plot.line([-0.5, x[-1] + 0.5], [tolerance, tolerance], **style)
    points = pd.DataFrame({"x": x, "y": y, "module": table.module.str[-80:].to_numpy(object)})
    points["error"] = [f"{error:.3g}" for error in errors]
    points["cosine"] = [f"{cosine:.6f}" for cosine in table.cosine]
    within = table.within_tolerance.to_numpy()
    marks = [
        plot.scatter(source=points[rows].to_dict("list"), size=6, color=color, legend_label=label)
        for rows, color, label in (
            (within, palette.COMPUTE, "Within"),
            (~within, palette.COMMUNICATION, "Past"),
        )
        if rows.any()
    ]
    plot.add_tools(HoverTool(renderers=marks, tooltips=_TOOLTIPS, visible=False))
    figures.style_legend(plot)
    return plot
