"""A Profile in a cell: the interactive card, with a picture and text for other front ends."""

import warnings
from collections.abc import Callable
from typing import Any

from asc_notebook.analysis.profile.top import top
from asc_notebook.common.messages import clipped, tr
from asc_notebook.views.core.overview import Overview, top_table
from asc_notebook.views.core.plain_text import overview_text
from asc_notebook.views.core.report import bounded, bounded_table, header, table_panel
from asc_notebook.views.core.view import Panel, View, bundle, payload
from asc_notebook.views.graph.flame import flame_view
from asc_notebook.views.graph.graph import graph_view
from asc_notebook.views.png import text_pictures
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.profile.lines import lines_panel
from asc_notebook.views.timeline.curves import memory_view, utilization_view
from asc_notebook.views.timeline.lanes import timeline_view

_OPERATOR_ROWS = 14
_STILL = tr("This is a picture. For the interactive card, run or trust the notebook in JupyterLab.")


def card_bundle(indexes: Indexes, content: Overview) -> dict[str, Any]:
    content, timeline = bounded(content), timeline_view(indexes)
    pictures = [
        text_pictures.overview(content),
        *map(text_pictures.first_advice, content.findings[:1]),
        text_pictures.table(content.table),
        text_pictures.titled("", timeline._picture(), _STILL),
    ]
    describe = card_payload(indexes, content, timeline, _operators_panel)
    return bundle(describe, pictures, overview_text(content))


def card_payload(
    indexes: Indexes, content: Overview, timeline: View, operators: Callable[[Indexes], Panel]
) -> Callable[[float], dict[str, Any]]:
    """The card at any level of detail, where 1 is the most that a notebook's output gets."""
    tabs: dict[str, Callable[[float], Panel]] = {
        "Timeline": timeline._panel,
        "Operators": lambda _: operators(indexes),
        "Lines": lambda detail: lines_panel(indexes, detail),
        "Memory": lambda detail: memory_view(indexes)._panel(detail),
        "Utilization": lambda detail: utilization_view(indexes)._panel(detail),
        "Graph": lambda detail: graph_view(indexes)._panel(detail),
        "Flame graph": lambda detail: flame_view(indexes)._panel(detail),
    }

    def describe(detail: float) -> dict[str, Any]:
        panels = [_guarded(title, tab, detail) for title, tab in tabs.items()]
        return payload(header(content), panels, tabbed=True)

    return describe


def _operators_panel(indexes: Indexes) -> Panel:
    """The table stands in for the drill-down wherever there is no kernel."""
    table = top_table(indexes.data, "type", top(indexes.data), _OPERATOR_ROWS)
    if not table.rows:
        return {"kind": "note", "title": "Operators", "note": table.note}
    panel = table_panel(bounded_table(table))
    return {**panel, "kind": "operators", "title": "Operators", "link": indexes.link}


def _guarded(title: str, tab: Callable[[float], Panel], detail: float) -> Panel:
    """A capture that trips one tab must not cost the user the others."""
    try:
        return tab(detail)
    except Exception as error:
        note = clipped(
            tr("{title} could not be made: {type}: {error}").format(
                title=title, type=type(error).__name__, error=error
            )
        )
        warnings.warn(note, RuntimeWarning, stacklevel=1)
        return {"kind": "note", "title": title, "note": note}
