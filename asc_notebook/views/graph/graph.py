"""The graph of modules and operators, in layers."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from asc_notebook.analysis.graph.folds import Folds, Item
from asc_notebook.analysis.graph.layered_layout import layered
from asc_notebook.common.messages import clipped, tr
from asc_notebook.tables.remedies import remedy
from asc_notebook.views.core import columns, palette
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, Panel, View
from asc_notebook.views.core.wording import totals_note
from asc_notebook.views.profile.details import why_no_operators
from asc_notebook.views.profile.indexes import Indexes

TITLE = "Graph"
MOST_NODES = 5000
NODE_WIDTH, NODE_HEIGHT = 184, 22
# From one rank to the next, and from one node to its neighbour, in pixels.
_FLOW_PITCH, _TREE_PITCH = (38, NODE_WIDTH + 10), (NODE_WIDTH + 28, NODE_HEIGHT + 4)
_COLORS = {"time": "time_ns", "memory": "bytes"}


def graph_view(indexes: Indexes, color: str = "time") -> View:
    if color not in _COLORS:
        raise ValueError(tr("color must be 'time' or 'memory', not {color!r}").format(color=color))
    data, folds = indexes.data, indexes.folds
    if not folds.root.children:
        return View(
            TITLE,
            tr("There is no graph. {why_no_operators}").format(
                why_no_operators=why_no_operators(data)
            ),
        )
    if color == "memory" and data.allocations.empty:
        return View(
            TITLE,
            tr("No allocations were recorded: {remedy}.").format(
                remedy=remedy("memory", data.info)
            ),
        )
    scene = cache(lambda: graph_scene(indexes, folds.opened_at_first()))

    def describe(detail: float) -> Panel:
        tables = {name: columns.saved(table) for name, table in scene()["tables"].items()}
        return {
            **scene(),
            "kind": "graph",
            "link": indexes.link,
            "color": color,
            "time": folds.graph.graph["time"],
            "has_memory": not data.allocations.empty,
            "heat": palette.HEAT,
            "tables": tables,
        }

    def build() -> Figure:
        from asc_notebook.views.graph.graph_figure import graph_figure

        return graph_figure(scene(), _COLORS[color])

    return View(TITLE, _note(folds), build, describe, heading=heading(data))


def _note(folds: Folds) -> str:
    if folds.is_flow:
        step = tr(" in step {steps}").format(steps=folds.steps[-1]) if len(folds.steps) > 1 else ""
        return tr("The flow of tensors within each phase{step}; the critical path is bold.").format(
            step=step
        )
    data = folds.data
    recorded = data.info["options"].get("modules") or data.info["options"].get("lines")
    has_modules = recorded or data.ops.module.notna().any()
    notes = [
        tr("Modules and the operators that they called;"),
        tr("%%npuprof --graph records the flow of tensors."),
        totals_note(len(data.steps)),
        ""
        if has_modules
        else tr("For modules, {remedy}.").format(remedy=remedy("modules", data.info)),
    ]
    return " ".join(filter(None, notes))


def graph_scene(indexes: Indexes, opened: Collection[int]) -> dict[str, Any]:
    """Nodes and edges in pixels. A dataflow runs down, phase beside phase; a tree runs right."""
    folds, opened = indexes.folds, set(opened)
    graphs = folds.shown(opened)
    if (count := sum(map(len, graphs.values()))) > MOST_NODES:
        return {
            "refusal": tr("That would show {count:,} nodes; close some first.").format(count=count)
        }
    rank_px, offset_px = _FLOW_PITCH if folds.is_flow else _TREE_PITCH
    centres: dict[Item, tuple[float, float]] = {}
    routes, is_critical, headings, reach = [], [], [], 0.0
    for phase, graph in graphs.items():
        layout = layered(graph)
        layout.nodes.pop(folds.root, None)
        for edge in graph.out_edges(folds.root) if folds.root in graph else ():
            del layout.edges[edge]
        offsets = [at for path in (layout.nodes.values(), *layout.edges.values()) for _, at in path]
        shift = reach + offset_px * (0.5 - min(offsets))
        reach = shift + offset_px * (max(offsets) + 0.5) + 24

        def pixel(rank: int, offset: float, shift: float = shift) -> tuple[float, float]:
            across = round(shift + offset * offset_px)
            return (
                (across, (rank + 1) * rank_px)
                if folds.is_flow
                else ((rank - 0.5) * rank_px, across)
            )

        centres |= {item: pixel(*point) for item, point in layout.nodes.items()}  # type: ignore[misc]
        routes += [_route([pixel(*point) for point in path]) for path in layout.edges.values()]
        is_critical += [graph.edges[edge].get("critical", False) for edge in layout.edges]
        if phase:
            top = [at for rank, at in layout.nodes.values() if rank == 0] or offsets
            headings.append({"name": phase.capitalize(), "x": pixel(0, sum(top) / len(top))[0]})
    edges = {
        "xs": [r[:, 0] for r in routes],
        "ys": [r[:, 1] for r in routes],
        "critical": is_critical,
    }
    return {
        "is_flow": folds.is_flow,
        "node_size": [NODE_WIDTH, NODE_HEIGHT],
        "headings": headings,
        "opened": [_opened(folds.items[key]) for key in sorted(opened)],
        "tables": {"nodes": _node_table(centres), "edges": edges},
    }


def _route(points: list[tuple[float, float]]) -> np.ndarray:
    """It passes each rank straight down, since a slant would cross the nodes beside it."""
    reach = NODE_HEIGHT // 2
    bends = [(x, y + side) for x, y in points[1:-1] for side in (-reach, reach)]
    return np.array([points[0], *bends, points[-1]])


def _opened(item: Item) -> dict[str, Any]:
    phase = item
    while phase.parent and phase.parent.parent:
        phase = phase.parent
    name = f"{item.name} (backward)" if phase.name == "backward" else item.name
    return {"key": item.key, "name": clipped(name, 60), "parent": item.parent and item.parent.key}


def _node_table(centres: dict[Item, tuple[float, float]]) -> dict[str, Any]:
    return {
        "key": [item.key for item in centres],
        "parent": [item.parent.key if item.parent else -1 for item in centres],
        "x": [x for x, _ in centres.values()],
        "y": [y for _, y in centres.values()],
        "name": [clipped(item.name, 120) for item in centres],
        "kind": [item.kind for item in centres],
        "module": [clipped(item.module, 200) for item in centres],
        "shapes": [clipped(item.shapes, 200) for item in centres],
        "time_ns": [round(item.time_us * 1000) for item in centres],
        "bytes": [item.allocated_bytes for item in centres],
        "count": [item.count for item in centres],
        "children": [len(item.children) for item in centres],
        "critical": [item.critical for item in centres],
    }
