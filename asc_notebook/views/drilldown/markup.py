"""The drill-down's table cells and side pane as HTML. Every name is escaped."""

from functools import cache
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from asc_notebook.analysis.profile.calls import NO_SHAPE, first_against_later, is_pause
from asc_notebook.analysis.profile.outside_operators import neighbours
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import counted, format_moment, format_ns, format_share
from asc_notebook.tables.remedies import remedy
from asc_notebook.views.core import palette
from asc_notebook.views.core.overview import Notice, Overview, counted_calls, heading
from asc_notebook.views.core.plain_text import table_text
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.drilldown.buttons import DOUBLE_CLICK_S
from asc_notebook.views.drilldown.state import CALLS, GROUPS, TYPES, DrillState
from asc_notebook.views.html.embedding import built
from asc_notebook.views.html.still import still_html
from asc_notebook.views.profile import details

_BINS = 28
# A first call this much slower than the later ones is more than noise.
_WARM_UP = 1.5


@cache
def _macros() -> Any:
    loader = jinja2.PackageLoader("asc_notebook.views.drilldown", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters.update(ns=format_ns, share=format_share)
    return environment.get_template("parts.html", globals={"tr": tr}).module


def style(model_id: str) -> str:
    return str(_macros().style(model_id, DOUBLE_CLICK_S))


def disconnected() -> str:
    text = tr("This drill-down has lost its Jupyter kernel. Run the cell again to use it.")
    return str(_macros().note(text))


def still_copy(state: DrillState, table: TextTable, model_id: str) -> dict[str, str]:
    """The output that stands in for the widget where that cannot be shown."""
    text = tr(
        "This is a still copy of the drill-down as it opened. The live one needs ipywidgets and "
        "the Jupyter kernel that made it: run the cell again."
    )
    side = tr("Host operators") if state.on_host else tr("Kernels")
    words = state.text.strip() and tr("filter: {text}").format(text=state.text)
    path = (side, state.scope and state.scope.label, words, *map(shown_name, state.path))
    table.title = clipped(" › ".join(filter(None, path)), 300)
    if not table.rows:
        table.note = state.why_empty
    content = Overview(heading(state.indexes.data), notices=[Notice("info", text)])
    still, key_guard = Markup(still_html(content, [table])), Markup(built("drill.js"))
    html = _macros().still(still, model_id, key_guard)
    return {"text/html": str(html), "text/plain": table_text(table)}


def cells(state: DrillState, row: pd.Series) -> list[str]:
    """The figures between a row's name and its share."""
    if state.level != CALLS:
        return [f"{row['count']:,}", *map(format_ns, (row.total_ns, row.mean_ns, row.max_ns))]
    step = "" if pd.isna(row.step) else str(row.step)
    start = format_moment(row.start_ns - state.indexes.zero_ns)
    return [step, start, format_ns(row.total_ns), format_ns(row.duration_ns)]


def figures(state: DrillState, row: pd.Series) -> str:
    color = palette.color_of(state.calls.drawn_as(state.type or row["name"]))
    filled = 0 if pd.isna(row.share) else row.share
    return str(_macros().figures(cells(state, row), filled, row.share, color))


def side_pane(state: DrillState) -> str:
    data, rows = state.indexes.data, state.shown_calls()
    if rows.empty:
        return str(_macros().note(state.why_empty))
    pauses, rows = rows[is_pause(rows)], rows[~is_pause(rows)]
    if rows.empty:
        return str(_macros().call(_pause_details(state, pauses), _histogram(state, pauses)))
    if state.call is not None:
        describe = details.op_details if state.on_host else details.kernel_details
        return str(_macros().call(describe(data, state.call), _histogram(state, rows)))
    title = f"{counted_calls(len(rows), state.on_host)}{COMMA}{format_ns(rows.time_ns.sum())}"
    if len(pauses):
        text = tr("{calls}; {time} outside operators")
        title = text.format(calls=title, time=format_ns(pauses.time_ns.sum()))
    summary = details.Details(title, [], scope=state.scope.note if state.scope else "")
    if not state.on_host and state.type is not None:
        summary.pipes, summary.reading = details.counters(data, data.kernels.loc[rows.index])
    if (rows["shape"] == NO_SHAPE).all() and not data.info["options"].get("shapes"):
        how = remedy("shapes" if len(data.ops) else "types", data.info)
        summary.hint = prose(tr("No shapes were recorded."), how)
    guide = tr("Click a type for its shapes, and a shape for its calls.")
    if state.level == GROUPS:
        guide = tr("Click a row for its types.")
    warm_up = guide if state.level in (GROUPS, TYPES) else _warm_up(rows)
    parts = (_histogram(state, rows), warm_up, _cores(state, rows), _launchers(state, rows))
    return str(_macros().group(summary, *parts))


def _pause_details(state: DrillState, rows: pd.DataFrame) -> details.Details:
    """The chosen pause, or else the longest, with its line or the operators on either side."""
    data, calls = state.indexes.data, state.calls
    pause = calls.pauses.loc[rows.time_ns.idxmax() if state.call is None else state.call]
    start, is_single = int(pause.start_ns), state.call is not None or len(rows) == 1
    facts = {
        tr("Duration"): format_ns(pause.duration_ns),
        **details.start_fact(data, start),
        tr("Step"): pause.step,
    }
    around = neighbours(data, start, start + int(pause.duration_ns))
    for label, op in zip((tr("Follows"), tr("Precedes")), around, strict=True):
        facts[label] = None if op is None else calls.described(op)
    title = pause["name"] if is_single else tr("{name}: the longest").format(name=pause["name"])
    found = details.Details(title, details.known(facts))
    if pd.isna(pause.place):
        found.hint = tr("No operator ran meanwhile, and no line was recorded for it.")
    else:
        details.with_line(found, data, pause.place)
    return found


def _histogram(state: DrillState, rows: pd.DataFrame) -> dict[str, Any] | None:
    """The distribution of the calls' times for the template, or None for fewer than two calls."""
    times = rows.time_ns.dropna().clip(lower=1)
    if len(times) < 2:
        return None
    low, high = times.min(), times.max()
    is_log = high > 20 * low
    edges = (np.geomspace if is_log else np.linspace)(low, max(high, low + 1), _BINS + 1)
    place = (np.searchsorted(edges, times, side="right") - 1).clip(0, _BINS - 1)
    counts = np.bincount(place, minlength=_BINS)
    chosen = place[times.index == state.call]
    title = tr("{calls} from {time}")
    bars = [
        {
            "height": max(4, round(100 * count / counts.max())) if count else 0,
            "title": title.format(calls=counted(count, "call", "calls"), time=format_ns(edges[at])),
            "chosen": at in chosen,
        }
        for at, count in enumerate(counts.tolist())
    ]
    middle, slow = times.quantile([0.5, 0.95])
    return {"bars": bars, "low": low, "high": high, "median": middle, "slow": slow, "log": is_log}


def _warm_up(rows: pd.DataFrame) -> str:
    if (found := first_against_later(rows)) is None:
        return tr("No shape was called twice, so there are no later calls to compare.")
    first, later = found
    text = tr("First call {first}; later ones {later} (median).")
    if len(rows.drop_duplicates(["type", "shape"])) > 1:
        text = tr(
            "Over the repeated shapes, first calls take {first} and later ones {later} (medians)."
        )
    text = text.format(first=format_ns(first), later=format_ns(later))
    if later > 0 and first > _WARM_UP * later:
        remark = tr("That is {ratio:.1f}× as long, as with compilation or cold caches.")
        return prose(text, remark.format(ratio=first / later))
    return text


def _shares(rows: pd.DataFrame, labels: pd.Series) -> list[tuple[str, float]]:
    time = rows.time_ns.groupby(labels).sum().sort_values(ascending=False)
    return list((time / (rows.time_ns.sum() or 1)).items())


def _cores(state: DrillState, rows: pd.DataFrame) -> list[tuple[str, float]]:
    """Each core's share of the time. The AI CPU is always named, since its 0% is good news."""
    if state.on_host or state.indexes.data.info["backend"] != "npu":
        return []
    cores = _shares(rows, state.calls.source.core.loc[rows.index])
    return cores if not cores or "AI_CPU" in dict(cores) else [*cores, ("AI_CPU", 0.0)]


def _launchers(state: DrillState, rows: pd.DataFrame) -> list[tuple[str, float]]:
    """The callers that have the largest shares of the time."""
    return [] if state.type is None else _shares(rows, state.calls.callers(rows))[:4]
