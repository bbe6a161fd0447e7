"""The graph of modules and operators, in layers."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from asc_notebook.analysis.graph.folds import Folds, Item
from asc_notebook.analysis.graph.layered_layout import layered
from asc_notebook.analysis.profile.line_costs import has_copies
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.units import format_bytes, format_ns
from asc_notebook.tables.memory.absence import why_no_memory
from asc_notebook.tables.remedies import remedy
from asc_notebook.views.core import columns, palette
from asc_notebook.views.core.overview import heading
from asc_notebook.views.core.view import Figure, Panel, View
from asc_notebook.views.core.wording import totals_note
from asc_notebook.views.profile.details import why_no_operators
from asc_notebook.views.profile.indexes import Indexes

_TITLE = tr("Graph")
MOST_NODES = 5000
NODE_WIDTH, NODE_HEIGHT = 184, 22
# A pitch is the pixels from one rank to the next, and from a node to its neighbour.
_FLOW_PITCH, _TREE_PITCH = (38, NODE_WIDTH + 10), (NODE_WIDTH + 28, NODE_HEIGHT + 4)
# The column of the node table that each choice of `color` stands for.
_COLORS = {"time": "time_ns", "memory": "bytes"}
_PHASES = {"forward": tr("Forward"), "backward": tr("Backward"), "optimizer": tr("Optimizer")}
# The bounds of the Bokeh figure, in pixels.
_TALLEST, _NARROWEST = 1600, 870
_TOOLTIPS = [
    (tr("Name"), "@name"),
    (tr("Module"), "@module"),
    (tr("Time"), "@time"),
    (tr("Allocated"), "@allocated"),
    (tr("Shapes"), "@shapes"),
]


def graph_view(indexes: Indexes, color: str = "time") -> View:
    if color not in _COLORS:
        raise refusal(
            ValueError(tr("color must be 'time' or 'memory', not {color!r}").format(color=color))
        )
    data, folds = indexes.data, indexes.folds
    if not folds.root.children:
        return View(_TITLE, prose(tr("There is no graph."), why_no_operators(data)))
    if color == "memory" and data.allocations.empty:
        return View(_TITLE, why_no_memory(data, "allocations"))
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

    note = prose(_note(folds), _what_counts(folds))
    return View(_TITLE, note, lambda: _figure(scene(), color), describe, heading=heading(data))


def _note(folds: Folds) -> str:
    if folds.is_flow and len(folds.steps) > 1:
        note = tr(
            "The flow of tensors within each phase in step {step}; the critical path is bold."
        )
        return note.format(step=folds.steps[-1])
    if folds.is_flow:
        return tr("The flow of tensors within each phase; the critical path is bold.")
    data, options = folds.data, folds.data.info["options"]
    note = tr("Modules and the operators that they called; {command} records the flow of tensors.")
    note = prose(note.format(command="%%npuprof --graph"), totals_note(len(data.steps)))
    if options.get("modules") or options.get("lines") or data.ops.module.notna().any():
        return note
    return prose(note, tr("No modules were recorded."), remedy("modules", data.info))


def _what_counts(folds: Folds) -> str:
    """Where a node's time differs from what the drill-down and the flame graph give."""
    flow = tr("A node counts only its tensor operators, without autograd's own time around them.")
    copies = tr("Device time includes memory copies, which the drill-down's kernels do not.")
    return prose(flow if folds.is_flow else "", copies if has_copies(folds.data) else "")


def graph_scene(indexes: Indexes, opened: Collection[int]) -> dict[str, Any]:
    """Nodes and edges in pixels. A dataflow runs down, phase beside phase; a tree runs right."""
    folds, opened = indexes.folds, set(opened)
    graphs = folds.shown(opened)
    if (count := sum(map(len, graphs.values()))) > MOST_NODES:
        why = tr("That would show {count:,} nodes; close some first.").format(count=count)
        return {"refusal": why}
    rank_px, offset_px = _FLOW_PITCH if folds.is_flow else _TREE_PITCH
    centres: dict[Item, tuple[float, float]] = {}
    # `reach` is how far the phases so far extend across the direction of the ranks.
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
            if folds.is_flow:
                return across, (rank + 1) * rank_px
            return (rank - 0.5) * rank_px, across

        centres |= {item: pixel(*point) for item, point in layout.nodes.items()}  # type: ignore[misc]
        routes += [_route([pixel(*point) for point in path]) for path in layout.edges.values()]
        is_critical += [graph.edges[edge].get("critical", False) for edge in layout.edges]
        if phase:
            top = [at for rank, at in layout.nodes.values() if rank == 0] or offsets
            middle, _ = pixel(0, sum(top) / len(top))
            headings.append({"name": _PHASES.get(phase, phase), "x": middle})
    xs, ys = [route[:, 0] for route in routes], [route[:, 1] for route in routes]
    edges = {"xs": xs, "ys": ys, "critical": is_critical}
    return {
        "is_flow": folds.is_flow,
        "node_size": [NODE_WIDTH, NODE_HEIGHT],
        "headings": headings,
        "opened": [_opened(folds.items[key]) for key in sorted(opened)],
        "tables": {"nodes": _node_table(centres), "edges": edges},
    }


def _route(points: list[tuple[float, float]]) -> np.ndarray:
    """An edge passes each rank straight down, since a slant would cross the nodes beside it."""
    reach = NODE_HEIGHT // 2
    bends = [(x, y + side) for x, y in points[1:-1] for side in (-reach, reach)]
    return np.array([points[0], *bends, points[-1]])


def _opened(item: Item) -> dict[str, Any]:
    """Describe an opened node for the button that closes it."""
    phase = item
    while phase.parent and phase.parent.parent:
        phase = phase.parent
    name = tr("{name} (backward)").format(name=item.name) if phase.name == "backward" else item.name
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


def _figure(scene: dict[str, Any], color: str) -> Figure:
    # The card shows this view without Bokeh, which is slow to import.
    from bokeh.models import HoverTool, Range1d

    from asc_notebook.views.core import figures

    nodes = scene["tables"]["nodes"]
    x, y, cost = (np.array(nodes[name], "float64") for name in ("x", "y", _COLORS[color]))
    heat = np.sqrt(cost / max(cost.max(), 1)) * (len(palette.HEAT) - 1)
    source = {
        **{name: nodes[name] for name in ("name", "module", "shapes")},
        "left": x - NODE_WIDTH / 2,
        "right": x + NODE_WIDTH / 2,
        "top": y - NODE_HEIGHT / 2,
        "bottom": y + NODE_HEIGHT / 2,
        "time": [format_ns(ns) for ns in nodes["time_ns"]],
        "allocated": [format_bytes(size) for size in nodes["bytes"]],
        "color": [palette.HEAT[round(level)] for level in heat],
    }
    source["figure"] = source["allocated" if color == "memory" else "time"]
    right, bottom = max(x.max() + NODE_WIDTH / 2 + 24, _NARROWEST), y.max() + NODE_HEIGHT
    ranges = {"x_range": Range1d(0, right), "y_range": Range1d(bottom, 0)}
    height = int(min(bottom + 12, _TALLEST))
    plot = figures.new_figure(height, tools="pan,wheel_zoom,reset", **ranges)
    plot.axis.visible = plot.grid.visible = False
    _add_edges(plot, scene)
    quads = plot.quad(source=source, fill_color="color", line_color=palette.MERGED)
    quads.data_source.name = "nodes"
    plot.add_tools(HoverTool(renderers=[quads], tooltips=_TOOLTIPS))
    figures.label_bars(plot, quads)
    if scene["is_flow"]:
        phases = {key: [heading[key] for heading in scene["headings"]] for key in ("x", "name")}
        style = {"text_align": "center", "text_baseline": "middle", "text_font_size": "12px"}
        figures.inked(plot.text("x", 10, "name", source=phases, **style).glyph, "text_color")
    return plot


def _add_edges(plot: Any, scene: dict[str, Any]) -> None:
    edges = scene["tables"]["edges"]
    along, half = ("ys", NODE_HEIGHT / 2) if scene["is_flow"] else ("xs", NODE_WIDTH / 2)
    # An edge runs from border to border, not from centre to centre.
    trimmed = [np.array([p[0] + half, *p[1:-1], p[-1] - half]) for p in edges[along]]
    paths = {"xs": edges["xs"], "ys": edges["ys"], along: trimmed}
    for is_bold, color, line_width in ((False, palette.IDLE, 1), (True, palette.FAINT, 2)):
        rows = [row for row, is_critical in enumerate(edges["critical"]) if is_critical == is_bold]
        source = {name: [column[row] for row in rows] for name, column in paths.items()}
        plot.multi_line(source=source, color=color, line_width=line_width)
