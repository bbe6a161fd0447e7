"""A Profile in a cell: the interactive card, with a still copy and text for simpler front ends."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import memory_title
from asc_notebook.views.core.overview import Overview
from asc_notebook.views.core.plain_text import overview_text
from asc_notebook.views.core.tab_faults import made_or_why_not
from asc_notebook.views.core.view import Panel, View, bounded, bundle, payload
from asc_notebook.views.drilldown.saved import operators_view
from asc_notebook.views.graph.flame import flame_view
from asc_notebook.views.graph.graph import graph_view
from asc_notebook.views.html.still import still_html
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.profile.lines import lines_view
from asc_notebook.views.timeline.tabs import memory_view, timeline_view, utilization_view

# A tab's title, and the function that makes its view.
Tab = tuple[str, Callable[[Indexes], View]]
# The card's tabs in order, by the ids under which a report can leave them out.
TABS: dict[str, Tab] = {
    "timeline": (tr("Timeline"), timeline_view),
    "operators": (tr("Operators"), operators_view),
    "lines": (tr("Lines"), lines_view),
    "memory": (tr("Memory"), memory_view),
    "utilization": (tr("Utilization"), utilization_view),
    "graph": (tr("Graph"), graph_view),
    "flame": (tr("Flame graph"), flame_view),
}


def card_bundle(indexes: Indexes, content: Overview) -> dict[str, Any]:
    content = bounded(content)
    first_advice = [replace(finding, evidence="") for finding in content.findings[:1]]
    parts = (content.table, timeline_view(indexes)._still())
    still = still_html(replace(content, findings=first_advice), parts)
    # The card is described at several levels of detail, which share each view's work.
    tabs: dict[str, Tab] = {name: (title, cache(make)) for name, (title, make) in TABS.items()}
    return bundle(partial(card_payload, indexes, content, tabs), still, overview_text(content))


def card_payload(
    indexes: Indexes, content: Overview, tabs: Mapping[str, Tab], detail: float
) -> dict[str, Any]:
    """The card at any level of detail, where 1 is the most that a notebook's output gets."""
    panels = [_panel(name, tab, indexes, detail) for name, tab in tabs.items()]
    return payload(content, panels, tabbed=True)


def _panel(name: str, tab: Tab, indexes: Indexes, detail: float) -> Panel:
    title, make_view = memory_title(indexes.data.info) if name == "memory" else tab[0], tab[1]
    made = made_or_why_not(title, lambda: make_view(indexes)._panel(detail) | {"title": title})
    return made._panel(detail) if isinstance(made, View) else made
