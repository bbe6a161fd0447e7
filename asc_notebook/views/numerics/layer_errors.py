"""How far two models differ, layer by layer."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, Range1d, UIElement

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import UNKNOWN, counted
from asc_notebook.views.core import figures, palette
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import cells_of, notices_of, tensor_text, text

_MOST_ROWS, _ROWS_BEFORE, _MOST_POINTS = 10, 3, 1500
_TOOLTIPS = [(tr("Module"), "@module"), (tr("Relative error"), "@error"), (tr("Cosine"), "@cosine")]


def layers_bundle(
    heading: str, table: pd.DataFrame, tolerance: float, problems: pd.DataFrame
) -> dict[str, Any]:
    past = np.flatnonzero(~table.within_tolerance)
    if len(past):
        layer, start = table.iloc[past[0]], max(0, past[0] - _ROWS_BEFORE)
        shown, title = table[start : start + _MOST_ROWS], tr("Around that layer")
        verdict = tr(
            "{layer} is the first layer past the tolerance of {tolerance:g}: a relative error of "
            "{error:.3g}."
        )
        if text(layer.note):
            verdict = tr("{layer} is the first layer past the tolerance of {tolerance:g}: {note}.")
    else:
        layer, title = table.iloc[table.relative_error.argmax()], tr("Largest errors")
        shown = table.nlargest(_MOST_ROWS, "relative_error").sort_index()
        verdict = tr(
            "Every layer is within the tolerance of {tolerance:g}. The largest relative error is "
            "{error:.3g}, in {layer}."
        )
    name, error = _name(layer), layer.relative_error
    verdict = verdict.format(layer=name, tolerance=tolerance, error=error, note=layer.note)
    parts: list[View | TextTable] = [error_view(table, tolerance), _table(table, shown, title)]
    heading = f"{heading} · {counted(len(table), 'layer', 'layers')}"
    return report_bundle(heading, verdict, notices_of(problems), parts)


def _name(row: Any) -> str:
    name = row.module if row.module == row.type else f"{row.module} ({row.type})"
    return name if row.call == 1 else tr("{layer}, call {call}").format(layer=name, call=row.call)


def _table(layers: pd.DataFrame, first: pd.DataFrame, title: str) -> TextTable:
    """The `first` layers, and the others folded away. It gets its title only if there are any."""
    others = layers.drop(first.index).nlargest(MOST_FOLDED, "relative_error")
    shown, count = layers.loc[first.index.append(others.index)], len(layers)
    columns = {
        tr("Module"): map(_name, shown.itertuples()),
        tr("Output"): map(tensor_text, shown["shape"], shown["dtype"]),
        tr("Cosine"): cells_of(shown.cosine, "{:.6f}"),
        tr("Max abs. error"): map(_error_text, shown.max_abs_error),
        tr("Relative error"): map(_error_text, shown.relative_error),
        "": map(_remark, shown.note, shown.within_tolerance),
    }
    note = tr("All {count:,} rows are in `table`.") if count > len(first) else ""
    table = TextTable.of(columns, note.format(count=count), note and title).without_blank_columns()
    return table.folded(len(first), count, places=shown.index)


def _error_text(error: float) -> str:
    return f"{error:.3g}" if np.isfinite(error) else UNKNOWN


def _remark(note: Any, is_within: bool) -> str:
    return text(note) or ("" if is_within else tr("past the tolerance"))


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
    return View(tr("Relative error"), prose(*notes), partial(_figure, table, tolerance))


def _figure(table: pd.DataFrame, tolerance: float) -> UIElement:
    """The errors on a logarithmic axis, at whose ends zero and infinity are drawn."""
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
        style = {"color": palette.MERGED, "line_dash": "dashed", "legend_label": tr("Tolerance")}
        plot.line([-0.5, x[-1] + 0.5], [tolerance, tolerance], **style)
    points = pd.DataFrame({"x": x, "y": y, "module": table.module.str[-80:].to_numpy(object)})
    points["error"] = [f"{error:.3g}" for error in errors]
    points["cosine"] = [f"{cosine:.6f}" for cosine in table.cosine]
    within = table.within_tolerance.to_numpy()
    marks = [
        plot.scatter(source=points[rows].to_dict("list"), size=6, color=color, legend_label=label)
        for rows, color, label in (
            (within, palette.COMPUTE, tr("Within")),
            (~within, palette.COMMUNICATION, tr("Past")),
        )
        if rows.any()
    ]
    plot.add_tools(HoverTool(renderers=marks, tooltips=_TOOLTIPS, visible=False))
    figures.style_legend(plot)
    return plot
