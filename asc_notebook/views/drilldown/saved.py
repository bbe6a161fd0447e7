"""The drill-down that an output or a report carries, for wherever no Jupyter kernel answers.

The extension's saved-calls.ts reads it. Each side, kernels or host operators, has these tables:

- `kinds`: the distinct texts of calls. Other tables name a kind by its row here.
- `calls`: every call and pause if there is room, or else the longest.
- `steps`, `lines`, `nodes`, `frames`: the parts that can be clicked in the other tabs.
- `layers`: the names of the layers. A call names its layer by its row here.
- If some calls had no room: `by_whole`, `by_line`, `by_node`, `by_frame`, `by_step` and
  `by_layer`, which sum up all the calls of each part and kind.
"""

from functools import cache, cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from asc_notebook.algorithms import forest
from asc_notebook.algorithms.forest import Integers
from asc_notebook.analysis.profile.call_totals import KIND, LOST, CallKinds, condensed, distinct
from asc_notebook.analysis.profile.calls import Calls
from asc_notebook.analysis.profile.top import top
from asc_notebook.analysis.roofline.pipes import is_pipe_ratio
from asc_notebook.common.messages import clipped, tr
from asc_notebook.tables.schema import Category
from asc_notebook.views.core import columns, palette
from asc_notebook.views.core.overview import top_table
from asc_notebook.views.core.text_table import bounded_table, table_panel
from asc_notebook.views.core.view import Panel, View
from asc_notebook.views.graph.flame import frame_table
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline import inspection, window_tables

# What it may take at a detail of 1, and how many calls of each side are tried first.
_BYTES, _MOST_CALLS = 190_000, 10_000
# The fewest rows that are of any use take about this much, with the framing of their columns.
_LEAST_BYTES = 36_000
_FEWEST_CALLS, _USEFUL_SUMS = 4, 60
_TABLE_ROWS, _LONGEST_TEXT = 14, 300
_REST = {"type": tr("(other types)"), "shape": tr("(other shapes)")}


def operators_view(indexes: Indexes) -> View:
    """The plain table is for version 0.1.0 of the extension, and for captures without calls."""
    table = top_table(indexes.data, "type", top(indexes.data), _TABLE_ROWS)
    if not table.rows:
        return View("", table.note)
    plain = table_panel(bounded_table(table)) | {"kind": "operators", "link": indexes.link}
    nodes = _nodes(indexes)
    sides = [_Side(indexes, calls, nodes) for calls in indexes.sides]
    if sides:
        # They hold the folded rows too, and version 0.1.0 unfolds no table.
        plain.pop("fold", None)

    def describe(detail: float) -> Panel:
        most = max(int(_MOST_CALLS * detail), _FEWEST_CALLS)
        room = max(_BYTES * detail, _LEAST_BYTES)
        while True:
            saved = [side.saved(most, detail) for side in sides]
            size = len(msgspec.json.encode(saved))
            if size <= room or most == _FEWEST_CALLS:
                return plain | {"sides": saved}
            most = max(int(most * 0.8 * (room / size) ** 1.5), _FEWEST_CALLS)

    return View("", "", _describe=describe)


class _Side:
    """It keeps what takes a pass over all calls, since an output is made at several sizes."""

    def __init__(
        self, indexes: Indexes, calls: Calls, nodes: tuple[pd.DataFrame, Integers]
    ) -> None:
        self.indexes, self.calls, self.kinds = indexes, calls, CallKinds(calls)
        data, rows = indexes.data, self.kinds.rows
        op = forest.positions(rows.op, data.ops.index)
        self.lines, line_of_op = _lines(data.ops)
        self.nodes, node_of_op = nodes
        self.parts = {
            "whole": -self.kinds.codes.pause.to_numpy("int64"),
            "line": forest.follow(line_of_op, op),
            "node": forest.follow(node_of_op, op),
        }
        self.layers = pd.DataFrame({"name": rows.layer.cat.categories.to_numpy(object)})
        self.layer = rows.layer.cat.codes.to_numpy("int64")
        self.parts["layer"] = np.where(self.parts["whole"] < 0, -1, self.layer)
        self._frames = cache(self._frames_at)
        self._sums = cache(lambda name: self.kinds.by_part(self.parts[name]))

    def saved(self, most: int, detail: float) -> dict[str, Any]:
        calls, is_complete = self.calls, len(self.kinds.rows) <= most
        frames, frame_of_call, by_frame = self._frames(detail)
        least = min(3 * most, _USEFUL_SUMS)
        line_count = min(len(self.lines), max(most, least))
        chosen = np.sort(self._longest_first[:most])
        singles = self._singles(chosen, is_complete)
        for name, part in (self.parts | {"frame": frame_of_call, "layer": self.layer}).items():
            singles[name] = part[chosen]
        singles["line"] = singles.line.where(singles.line < line_count, -1)
        steps, by_step = self._steps
        tables = {"calls": singles, "steps": steps}
        if not is_complete:
            room = max(most // 2, least)
            steps = steps[: max(2, 2 * room // (inspection.TOP_ROWS + 2))]
            by_line = self._sums("line")
            tables |= {
                "steps": steps,
                "by_whole": condensed(self._sums("whole"), room),
                "by_line": condensed(by_line[by_line.part < line_count], room, apart=True),
                "by_node": condensed(self._sums("node"), room),
                "by_frame": condensed(by_frame, room + len(frames)),
                "by_step": condensed(
                    by_step[by_step.part < len(steps)], 2 * room, True, inspection.TOP_ROWS
                ),
            }
            if "layer" in calls.groupings:
                tables["by_layer"] = condensed(self._sums("layer"), room, apart=True)
        tables = self._with_kinds(tables)
        tables["layers"] = self.layers
        tables |= {"lines": self.lines[:line_count], "nodes": self.nodes, "frames": frames}
        return {
            "name": tr("Host operators (self time)") if calls.on_host else tr("Kernels"),
            "ranking": inspection.ranking_title(calls),
            "on_host": calls.on_host,
            "groupings": calls.groupings,
            "is_complete": is_complete,
            "has_every_line": line_count == len(self.lines),
            "tables": {name: columns.saved(table) for name, table in tables.items()},
        }

    @cached_property
    def _longest_first(self) -> Integers:
        """The longest call of each shape takes turns with those that are widest on the timeline."""
        rows, codes = self.kinds.rows, self.kinds.codes
        by_time, by_width = (
            np.argsort(-rows[name].fillna(0).to_numpy(), kind="stable")
            for name in ("time_ns", "duration_ns")
        )
        firsts = by_time[~codes[["type", "shape"]].iloc[by_time].duplicated().to_numpy()]
        turn = np.empty(len(rows), "int64")
        turn[by_width] = np.arange(len(rows))
        turn[firsts] = np.minimum(turn[firsts], np.arange(len(firsts)))
        return np.argsort(turn, kind="stable")

    def _singles(self, chosen: Integers, is_complete: bool) -> pd.DataFrame:
        calls, lanes, rows = self.calls, self.indexes.lanes, self.kinds.rows.iloc[chosen]
        link = "op" if calls.on_host else "kernel"
        spans = lanes.having(link, rows.index.to_numpy("int64"))
        span = pd.Series(spans, lanes.labels(link, spans)).groupby(level=0).first()
        span = span.reindex(rows.index, fill_value=-1).to_numpy("int64")
        # A pause that has a line is a span too, with that line as its name.
        place = calls.pauses.place.reindex(rows.index)
        lines = lanes.of_category(Category.LINE)
        at_start = pd.Series(lines, lanes.start[lines]).groupby(level=0).first()
        span = np.where(place.notna(), at_start.reindex(rows.start_ns, fill_value=-1), span)
        table = self.kinds.codes.iloc[chosen].assign(
            start=rows.start_ns - self.indexes.zero_ns,
            duration=rows.duration_ns,
            time=rows.time_ns,
            span=span,
            row=lanes.rows_of(span),
            step=calls.column("step", rows).astype("float64"),
            caller=_clipped(calls.callers(rows).fillna(place).fillna("")),
        )
        if calls.on_host:
            return table.assign(parent=self.kinds.parents) if is_complete else table
        kernels = calls.source.loc[rows.index]
        return table.assign(unit=_unit(kernels), has_own_shapes=kernels.input_shapes.notna())

    def _frames_at(self, detail: float) -> tuple[pd.DataFrame, Integers, pd.DataFrame]:
        """The frames that the flame graph saves, the deepest of them over each call, and sums."""
        flame = self.indexes.flame(self.calls.on_host)
        ids = frame_table(self.indexes, self.calls.on_host, detail)["id"]
        frames = pd.DataFrame({"id": ids, "after": flame.ends[ids]})
        position = self.calls.source.index.get_indexer(self.kinds.rows.index)
        own = forest.follow(flame.frame_of_call, position)
        part = forest.follow(_deepest(frames, len(flame.ends)), own)
        return frames, part, self.kinds.by_part(part)

    @cached_property
    def _steps(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The steps on the ruler, slowest first, and their sums."""
        zero = self.indexes.zero_ns
        steps = pd.DataFrame(window_tables.step_table(self.indexes, -(2**63), 2**63 - 1))
        if self.calls.on_host:
            sums = self.kinds.by_window(steps.left.to_numpy() + zero, steps.right.to_numpy() + zero)
        else:
            steps = steps.drop_duplicates("step", ignore_index=True)
            own = self.calls.column("step", self.kinds.rows).astype("float64")
            sums = self.kinds.by_part(pd.Index(steps.step).get_indexer(own))
        steps["types"] = sums.groupby("part").type.nunique().reindex(steps.index, fill_value=0)
        order = np.argsort((steps.left - steps.right).to_numpy(), kind="stable")
        sums["part"] = np.argsort(order)[sums.part]
        return steps.iloc[order][["step", "left", "right", "types"]], sums

    def _with_kinds(self, tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """Put a row of `kinds` in place of each table's codes, so that each text is saved once."""
        coded = {name: table for name, table in tables.items() if name != "steps"}
        every = pd.concat([table[KIND] for table in coded.values()])
        kind_of, example = distinct(every[key] for key in KIND)
        ends = np.cumsum([len(table) for table in coded.values()])
        numbers = np.split(kind_of, ends[:-1])
        for (name, table), kind in zip(coded.items(), numbers, strict=True):
            tables[name] = table.drop(columns=KIND).assign(kind=kind)
        codes = every.iloc[example].reset_index(drop=True)
        whole = self.kinds.texts(codes)
        kinds = whole.apply(_clipped)
        lacks_words = (codes == LOST).any(axis=1) | (kinds != whole).any(axis=1)
        for level, rest in _REST.items():
            # Two texts that were cut to the same must stay two rows.
            numbered = kinds[level] + " #" + codes[level].astype(str)
            kinds[level] = kinds[level].where(kinds[level] == whole[level], numbered)
            kinds[level] = kinds[level].mask(codes[level] == LOST, rest)
        colors = whole.type.map(self.calls.drawn_as).map(palette.color_of)
        kinds["color"] = colors.mask(codes.type == LOST, palette.MERGED)
        kinds["lost"] = np.select(
            [codes.type == LOST, codes["shape"] == LOST, lacks_words], [3, 2, 1]
        )
        return tables | {"kinds": kinds.assign(pause=codes.pause)}


def _lines(ops: pd.DataFrame) -> tuple[pd.DataFrame, Integers]:
    """The lines that called operators, costliest first, and each operator's row among them."""
    costs = ops.self_ns.fillna(0) + ops.self_device_ns.fillna(0)
    groups = costs.groupby([ops.file, ops.line], observed=True)
    totals = groups.sum()
    order = np.argsort(-totals.to_numpy("float64"), kind="stable")
    line_of_op = forest.follow(np.argsort(order), groups.ngroup().fillna(-1).to_numpy("int64"))
    return totals.index.to_frame(index=False).iloc[order], line_of_op


def _nodes(indexes: Indexes) -> tuple[pd.DataFrame, Integers]:
    """The nodes that the graph saves, and the deepest of them over each operator."""
    folds = indexes.folds
    graphs = folds.shown(folds.opened_at_first()).values()
    items = sorted((item for graph in graphs for item in graph), key=lambda item: item.key)
    rows = [(item.key, folds.key_after(item), clipped(item.name, 120)) for item in items]
    nodes = pd.DataFrame(rows, columns=["id", "after", "name"])
    return nodes, forest.follow(_deepest(nodes, len(folds.items)), folds.item_of_op)


def _deepest(branches: pd.DataFrame, size: int) -> Integers:
    """For each id of a tree in preorder, the deepest of these branches that holds it, or -1."""
    found = np.full(size, -1)
    for first, after in zip(branches.id.tolist(), branches.after.tolist(), strict=True):
        found[first:after] = first
    return found


def _unit(kernels: pd.DataFrame) -> pd.Series:
    """The core, with the busiest of its pipes: `AI_CORE, mte2 91%`."""
    core = kernels.core.fillna("").astype(object)
    ratios = kernels[[name for name in kernels if is_pipe_ratio(name)]].fillna(0)
    if ratios.empty:
        return core
    pipe, share = ratios.idxmax(axis=1).str.split("_").str[1], ratios.max(axis=1)
    busiest = core + ", " + pipe.astype(object) + share.map(" {:.0%}".format).astype(object)
    return busiest.where(share > 0, core)


def _clipped(texts: pd.Series) -> pd.Series:
    return pd.Series([clipped(text, _LONGEST_TEXT) for text in texts], texts.index, object)
