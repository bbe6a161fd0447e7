"""Achieved rate against arithmetic intensity, under the device's peaks where they are known."""

from typing import Any

import numpy as np
import pandas as pd
from bokeh.models import HoverTool, UIElement
from bokeh.plotting import figure

from asc_notebook.analysis.roofline.peaks import Peaks
from asc_notebook.common.messages import clipped, prose, tr, tr_in
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import UNKNOWN, counted, format_share, format_us
from asc_notebook.views.core import palette
from asc_notebook.views.core.figures import new_figure, style_legend
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import format_rate

_MOST_POINTS, _ROWS = 500, 12
# A point is drawn if its time is this share of the largest. A scalar operation, whose rate is under
# `_SCALAR_RATE` of the highest, needs a larger share.
_LEAST_SHARE, _LEAST_SCALAR_SHARE, _SCALAR_RATE = 0.005, 0.1, 1e-5
_KINDS = {
    "matmul": (tr("Matmul"), palette.COMPUTE),
    "convolution": (tr("Convolution"), palette.PURPLE),
    "attention": (tr("Attention"), palette.COMMUNICATION),
    "elementwise": (tr("Elementwise"), palette.GREEN),
}
_BOUNDS = {
    "compute": tr_in("bound", "compute"),
    "memory": tr_in("bound", "memory"),
    "launch": tr_in("bound", "launch"),
}
_TOOLTIPS = [
    (tr("Name"), "@name"),
    (tr("Shapes"), "@shapes"),
    (tr("Time"), "@time"),
    (tr("Rates"), "@rates"),
    (tr("Bound"), "@bound"),
]


def roofline_bundle(table: pd.DataFrame, heading: str, peaks: Peaks) -> dict[str, Any]:
    notices = [Notice("info", note) for note in table.attrs.get("notes", [])]
    parts = (roofline_view(table, peaks), _text_table(table)) if len(table) else ()
    verdict = prose(_average_rate(table), _time_by_bound(table))
    return report_bundle(heading, verdict, notices, parts)


def roofline_view(table: pd.DataFrame, peaks: Peaks) -> View:
    points = table[(table.tflop_per_s > 0) & (table.flops_per_byte > 0)]
    if points.empty:
        notes = table.attrs.get("notes")
        why = notes[0] if notes and table.empty else tr("No kernel has known FLOPs and bytes.")
        return View(tr("Roofline"), why)
    # Scalar operations would stretch the axes over five more powers of ten.
    weight, rate = (column / column.max() for column in (points.total_us, points.tflop_per_s))
    points = points[weight >= np.where(rate < _SCALAR_RATE, _LEAST_SCALAR_SHARE, _LEAST_SHARE)]
    shown = points.nlargest(_MOST_POINTS, "total_us")
    shapes = counted(len(shown), "kernel shape", "kernel shapes")
    share = format_share(shown.total_us.sum() / table.total_us.sum())
    note = prose(
        tr("{shapes}, with {share} of the table's time.").format(shapes=shapes, share=share),
        tr("Area is total time; cache hits can lift a point above the roof."),
    )
    return View(tr("Roofline"), note, lambda: _figure(shown, peaks))


def roofline_figure(points: pd.DataFrame, peak_tflops: Any, peak_gb_per_s: Any) -> figure:
    """Empty axes with room for the points, and for the ridge of one roof or of several."""
    intensities = np.append(points.flops_per_byte, peak_tflops * 1000 / peak_gb_per_s)
    top = np.nanmax(np.append(points.tflop_per_s, peak_tflops)) * 3
    return new_figure(
        340,
        x_axis_type="log",
        y_axis_type="log",
        x_range=(float(np.nanmin(intensities) / 2), float(np.nanmax(intensities) * 2)),
        y_range=(float(points.tflop_per_s.min() / 3), float(top)),
        x_axis_label=tr("FLOPs per byte"),
        y_axis_label="TFLOP/s",
    )


def roof_line(plot: Any, tflops: float, gb_per_s: float) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a roof across the plot. Either peak may be unknown."""
    ridge = tflops * 1000 / gb_per_s
    intensity = np.array(
        [plot.x_range.start, *([] if np.isnan(ridge) else [ridge]), plot.x_range.end]
    )
    return intensity, np.fmin(intensity * gb_per_s / 1000, tflops)


def _figure(points: pd.DataFrame, peaks: Peaks) -> UIElement:
    plot = roofline_figure(points, peaks.tflops, peaks.gb_per_s)
    intensity, roof = roof_line(plot, peaks.tflops, peaks.gb_per_s)
    if not np.isnan(roof).all():
        rates = (
            (peaks.tflops, f"TFLOP/s ({peaks.tflops_source.brief})"),
            (peaks.gb_per_s, f"GB/s ({peaks.gb_per_s_source.brief})"),
        )
        known = ", ".join(f"{format_rate(rate)} {unit}" for rate, unit in rates if rate > 0)
        label = tr("Peak: {rates}").format(rates=known)
        plot.line(intensity, roof, color=palette.MERGED, width=2, legend_label=label)
    markers = []
    for kind, rows in points.groupby("kind"):
        source = {
            "x": rows.flops_per_byte.to_numpy(),
            "y": rows.tflop_per_s.to_numpy(),
            "size": np.maximum(26 * np.sqrt(rows.total_us / points.total_us.max()), 6).to_numpy(),
            "name": rows["name"].tolist(),
            "shapes": _shapes(rows, 80),
            "time": (rows["count"].map("{:,} × ".format) + rows.mean_us.map(format_us)).tolist(),
            "rates": [
                f"{format_rate(tflops)} TFLOP/s, {format_rate(gb)} GB/s"
                for tflops, gb in zip(rows.tflop_per_s, rows.gb_per_s, strict=True)
            ],
            "bound": rows.bound.map(_BOUNDS).fillna(UNKNOWN).tolist(),
        }
        label, color = _KINDS[kind]
        style = {"color": color, "fill_alpha": 0.6, "legend_label": label}
        markers.append(plot.scatter("x", "y", size="size", source=source, **style))
    plot.add_tools(HoverTool(renderers=markers, tooltips=_TOOLTIPS))
    style_legend(plot)
    return plot


def _average_rate(table: pd.DataFrame) -> str:
    products = table[(table.kind != "elementwise") & table.flops.notna()]
    if not (total_us := products.total_us.sum()):
        return ""
    rate = format_rate((products.flops * products["count"]).sum() / total_us / 1e6)
    if products.compute_share.isna().any():
        return tr("Matmul, convolution and attention average {rate} TFLOP/s.").format(rate=rate)
    share = format_share(np.average(products.compute_share, weights=products.total_us))
    text = tr("Matmul, convolution and attention average {rate} TFLOP/s, {share} of the peak.")
    return text.format(rate=rate, share=share)


def _time_by_bound(table: pd.DataFrame) -> str:
    by_bound = table.total_us.groupby(table.bound).sum().sort_values(ascending=False)
    parts = [
        tr("{share} {bound}-bound").format(share=format_share(share), bound=_BOUNDS[bound])
        for bound, share in (by_bound / table.total_us.sum()).items()
    ]
    return tr("By time: {parts}.").format(parts=COMMA.join(parts)) if parts else ""


def _text_table(table: pd.DataFrame) -> TextTable:
    rows = table.iloc[: _ROWS + MOST_FOLDED]
    columns = {
        tr("Kernel"): rows["name"],
        tr("Input shapes"): _shapes(rows, 28),
        tr("Bound"): rows.bound.map(_BOUNDS).fillna(UNKNOWN),
        tr("Busiest pipe"): rows.busiest_pipe.fillna(UNKNOWN),
        tr("Calls"): rows["count"].map("{:,}".format),
        tr("Mean"): rows.mean_us.map(format_us),
        "TFLOP/s": list(map(_rate_of_peak, rows.tflop_per_s, rows.compute_share)),
        "GB/s": list(map(_rate_of_peak, rows.gb_per_s, rows.bandwidth_share)),
    }
    known = {name: cells for name, cells in columns.items() if set(cells) != {UNKNOWN}}
    more = counted(len(table) - _ROWS, "more row", "more rows")
    note = tr("{rows} in the table, as in pd.DataFrame(roofline).").format(rows=more)
    return TextTable.of(known, note if len(table) > _ROWS else "").folded(_ROWS, len(table))


def _rate_of_peak(rate: float, share: float) -> str:
    return format_rate(rate) if np.isnan(share) else f"{format_rate(rate)} ({format_share(share)})"


def _shapes(rows: pd.DataFrame, longest: int) -> list[str]:
    return [clipped(shapes.rstrip(";"), longest) for shapes in rows.input_shapes.fillna("")]
