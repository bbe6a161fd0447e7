"""Single calls, of kernels or of host operators, as the drill-down groups and compares them."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.intervals import overlapping
from asc_notebook.analysis.graph.hierarchy import AUTOGRAD
from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import TEXT, as_text

NO_SHAPE = "(no shapes)"


class Calls:
    """A profile's kernels, or with `on_host` its operators.

    `source` is that table, and `rows` has what views need of it under the same index. A host
    operator's `time_ns` is its self time.
    """

    def __init__(self, data: ProfileData, on_host: bool) -> None:
        self.data, self.on_host = data, on_host
        self.source = source = data.ops if on_host else data.kernels
        shapes = source.input_shapes
        if on_host:
            kind, op = source["name"], source.index.to_numpy("int64")
        else:
            kind, op = source.type.fillna(source["name"]), source.op.fillna(-1).to_numpy("int64")
            shapes = shapes.fillna(self._launcher_shapes()) if len(data.ops) else shapes
        columns = {
            "type": kind.fillna("(unnamed)").astype("category"),
            "shape": shapes.mask(shapes == "").fillna(NO_SHAPE).astype("category"),
            "start_ns": source.start_ns.astype("float64"),
            "duration_ns": source.duration_ns.astype("float64"),
            "time_ns": (source.self_ns if on_host else source.duration_ns).astype("float64"),
            "op": op,
        }
        self.rows = pd.DataFrame(columns)[~is_step(kind)]

    def _launcher_shapes(self) -> pd.Series:
        """For each kernel, the input shapes of the nearest operator around it that has any."""
        ops, kernels = self.data.ops, self.data.kernels
        parents = forest.positions(ops.parent, ops.index)
        shaped = forest.nearest(parents, ops.input_shapes.notna().to_numpy())
        found = forest.follow(shaped, forest.positions(kernels.op, ops.index))
        return forest.take(ops.input_shapes, found, kernels.index)

    def within(self, start: float, end: float) -> pd.DataFrame:
        """The calls that overlap a window, with `time_ns` cut to the part that lies in it."""
        rows = overlapping(self.rows, start, end)
        finish = rows.start_ns + rows.duration_ns
        inside = finish.clip(upper=end) - rows.start_ns.clip(lower=start)
        if self.on_host:
            parents = self.source.parent.loc[rows.index]
            inside = (inside - forest.sum_by_label(parents, inside, rows.index)).clip(lower=0)
        return rows.assign(time_ns=inside)

    def of(self, ops: pd.Index) -> pd.DataFrame:
        """These operators' own calls, or the kernels that they themselves launched."""
        return self.rows[self.rows.op.isin(ops)]

    def at_line(self, file: str, line: int) -> pd.DataFrame:
        ops = self.data.ops
        return self.of(ops.index[((ops.file == file) & (ops.line == line)).fillna(False)])

    def callers(self, rows: pd.DataFrame) -> pd.Series:
        """The framework operator around each call, and its line where that is known."""
        ops = self.data.ops
        own = forest.positions(rows.op, ops.index)
        parents = forest.positions(ops.parent, ops.index)
        has_namespace = ops["name"].str.contains("::", regex=False, na=False).to_numpy(bool)
        above = forest.follow(parents, own) if self.on_host else own
        found = forest.follow(forest.nearest(parents, has_namespace), above)
        found = np.where(found >= 0, found, -1 if self.on_host else own)
        file = forest.take(ops.file, own, rows.index).str.replace(r".*[/\\]", "", regex=True)
        name = forest.take(ops["name"], found, rows.index).str.removeprefix(AUTOGRAD)
        place = file + ":" + forest.take(ops.line, own, rows.index).astype(TEXT)
        # Joining the two lets each distinct pair be worded once.
        both = categoricals.rewrite(name + "\0" + place, _operator_at_place)
        return as_text(both).fillna(name).fillna(place)

    def matching(self, rows: pd.DataFrame, text: str) -> pd.DataFrame:
        """The rows that have each word of the text in their name, type, shape, core or module."""
        source = self.source.loc[rows.index, ["name", "module" if self.on_host else "core"]]
        kept = np.ones(len(rows), dtype=bool)
        for word in text.split():
            found = np.zeros(len(rows), dtype=bool)
            for column in (rows.type, rows["shape"], *(source[name] for name in source)):
                has_word = column.str.contains(word, case=False, regex=False, na=False)
                found |= has_word.to_numpy(bool)
            kept &= found
        return rows[kept]


def _operator_at_place(pair: str) -> str:
    operator, _, place = pair.rpartition("\0")
    return tr("{operator} at {place}").format(operator=operator, place=place)


def totals(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """`name, count, total_ns, mean_ns, max_ns, share` for each type or shape, largest first."""
    groups = rows.time_ns.groupby(rows[by].rename("name"), observed=True)
    table = groups.agg(count="size", total_ns="sum", mean_ns="mean", max_ns="max").reset_index()
    total_ns = table.total_ns.where(table.mean_ns.notna())
    table = table.assign(
        name=table["name"].astype(object), total_ns=total_ns, share=total_ns / total_ns.sum()
    )
    return table.sort_values(["total_ns", "name"], ascending=[False, True], ignore_index=True)


def first_against_later(rows: pd.DataFrame) -> tuple[float, float] | None:
    """The time of each shape's first call and the median of its later ones, summed over shapes.

    Calls of different shapes differ anyway, so they are never compared with one another.
    """
    rows = rows[rows.time_ns.notna()].sort_values("start_ns", kind="stable")
    keys = ["type", "shape"]
    is_later = rows.duplicated(keys)
    if not is_later.any():
        return None
    later = rows[is_later].groupby(keys, observed=True).time_ns.median()
    first = rows[~is_later].groupby(keys, observed=True).time_ns.first().reindex(later.index)
    return float(first.sum()), float(later.sum())
