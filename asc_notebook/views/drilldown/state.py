"""What the drill-down has selected, apart from how it is shown."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from asc_notebook.analysis.profile.calls import Calls, is_pause, totals
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_moment, format_ns
from asc_notebook.views.profile.indexes import Indexes

# The levels of the drill-down, from the top.
GROUPS, TYPES, SHAPES, CALLS = "group", "type", "shape", "call"
# What a listener is told: the selection changed, the user wants to see it, the widgets are gone.
CHANGED, REVEAL, CLOSED = "changed", "reveal", "closed"
_NO_MATCH = tr("No call matches.")
_ONLY_PYTHON = tr("This line calls no PyTorch operator, so its time is Python's own or a wait.")


class Focus(NamedTuple):
    """A part of the profile that another view has pointed at."""

    label: str
    # Picks the calls that belong to the part. It holds no profile, since choices outlive views.
    rows: Callable[[Calls], pd.DataFrame]
    if_empty: str = _NO_MATCH
    # How the table relates to the figures of what was pointed at.
    note: str = ""


class Chosen(NamedTuple):
    """All that decides which calls are selected."""

    on_host: bool
    scope: Focus | None
    text: str
    type: str | None
    shape: str | None
    call: int | None
    grouping: str
    group: str | None


class DrillState:
    def __init__(self, indexes: Indexes) -> None:
        self.indexes = indexes
        self._filtered: tuple[object, pd.DataFrame] | None = None
        self.grouping = TYPES
        self.reset()

    def reset(self, on_host: bool | None = None, scope: Focus | None = None) -> None:
        self.on_host = self.indexes.data.kernels.empty if on_host is None else on_host
        self.scope, self.text = scope, ""
        self.group_by(self.grouping)

    def group_by(self, grouping: str, group: str | None = None) -> None:
        """List the categories, layers or phases, or one's types. Without any, list all types."""
        is_known = grouping in self.calls.groupings
        self.grouping, self.group = (grouping, group) if is_known else (TYPES, None)
        self.go_to()

    def go_to(self, type: str | None = None, shape: str | None = None) -> None:
        if type is not None and self.group is None:
            self.grouping = TYPES
        self.type, self.shape = type, shape
        self.call: int | None = None
        self.sort_by, self.descending, self.page = "total_ns", True, 0

    @property
    def choice(self) -> Chosen:
        return Chosen(*(getattr(self, name) for name in Chosen._fields))

    def restore(self, choice: Chosen) -> None:
        self.grouping, self.group = choice.grouping, choice.group
        self.go_to(choice.type, choice.shape)
        self.on_host, self.scope, self.text = choice.on_host, choice.scope, choice.text
        self.call = choice.call

    @property
    def calls(self) -> Calls:
        return self.indexes.calls(self.on_host)

    @property
    def level(self) -> str:
        if self.grouping != TYPES and self.group is None:
            return GROUPS
        return TYPES if self.type is None else SHAPES if self.shape is None else CALLS

    @property
    def is_everything(self) -> bool:
        return not (self.scope or self.text.strip()) and not self.path

    @property
    def path(self) -> list[str]:
        """The group, the type and the shape, as far as they are open."""
        return [name for name in (self.group, self.type, self.shape) if name is not None]

    def climb(self, depth: int) -> None:
        """Keep only so much of the path open."""
        path = self.path[:depth]
        if self.grouping != TYPES:
            self.group = path.pop(0) if path else None
        self.go_to(*path)

    @property
    def label(self) -> str:
        scope = self.scope.label if self.scope else ""
        return self.type or self.group or self.text.strip() or scope

    @property
    def why_empty(self) -> str:
        if self.calls.rows.empty:
            return tr("The profile holds no kernels and no operators.")
        if self.scope and self.on_host and self.scope.rows(self.calls).empty:
            return self.scope.if_empty
        return _NO_MATCH

    def shown_calls(self) -> pd.DataFrame:
        """The calls that the table lists or sums up."""
        key = (self.on_host, self.scope, self.text)
        if self._filtered is None or self._filtered[0] != key:
            rows = self.scope.rows(self.calls) if self.scope else self.calls.rows
            if self.text.strip():
                rows = self.calls.matching(rows, self.text)
            self._filtered = key, rows
        rows = self._filtered[1]
        path = ((self.grouping, self.group), ("type", self.type), ("shape", self.shape))
        for column, chosen in path:
            rows = rows if chosen is None else rows[rows[column] == chosen]
        return rows

    def selection(self) -> pd.DataFrame:
        """A pause is no row of any of the profile's tables, so it is left out."""
        rows = self.shown_calls()
        rows = rows if self.call is None else rows[rows.index == self.call]
        return self.calls.source.loc[rows.index[~is_pause(rows)]]

    def table(self) -> pd.DataFrame:
        """The rows of this level in the order chosen. Single calls keep their tables' labels."""
        rows = self.shown_calls()
        if self.level == CALLS:
            step = self.calls.column("step", rows)
            number = rows.start_ns.rank(method="first", na_option="bottom")
            share = rows.time_ns / rows.time_ns.sum()
            table = rows.assign(name=number, step=step, total_ns=rows.time_ns, share=share)
        else:
            table = totals(rows, self.grouping if self.level == GROUPS else self.level)
        # The shorter name comes first, so that layer 10 follows layer 9.
        is_numbered = self.level == GROUPS and (self.grouping, self.sort_by) == ("layer", "name")
        key = (lambda names: names.str.rjust(40)) if is_numbered else None
        return table.sort_values(
            self.sort_by, ascending=not self.descending, kind="stable", key=key
        )

    def choose(self, row: pd.Series) -> None:
        if self.level == GROUPS:
            self.group_by(self.grouping, row["name"])
        elif self.level == TYPES:
            self.go_to(row["name"])
        elif self.level == SHAPES:
            self.go_to(self.type, row["name"])
        else:
            self.call = None if self.call == row.name else int(row.name)

    def sort(self, column: str) -> None:
        ascends_first = column in ("name", "start_ns", "step")
        self.descending = not (self.descending if column == self.sort_by else ascends_first)
        self.sort_by, self.page = column, 0

    def show_call(self, on_host: bool, label: int) -> None:
        rows = self.indexes.calls(on_host).rows
        if on_host != self.on_host or label not in self.shown_calls().index:
            self.reset(on_host)
        self.go_to(rows.type[label], rows["shape"][label])
        self.call = label

    def show_stretch(self, start: int, end: int, on_host: bool | None, name: str) -> None:
        length, since = format_ns(end - start), format_moment(start - self.indexes.zero_ns)
        label = name or tr("{length} from {start}").format(length=length, start=since)
        scope = Focus(label, lambda calls: calls.in_stretch(start, end))
        if on_host is None:
            self._show(scope)
        else:
            self.reset(on_host, scope)

    def show_line(self, file: str, line: int) -> None:
        self._show(Focus(f"{file}:{line}", lambda calls: calls.at_line(file, line), _ONLY_PYTHON))

    def show_operators(self, label: str, ops: pd.Index) -> None:
        self._show(Focus(label, lambda calls: calls.of(ops)))

    def show_frame(self, on_host: bool, frame: int) -> None:
        """Show the calls whose times add up to a flame frame's."""
        flame, source = self.indexes.flame(on_host), self.indexes.calls(on_host).source
        labels = source.index[flame.holds(frame)]
        name, total_ns, count = flame.frames.loc[frame, ["name", "total_ns", "count"]]

        def rows(calls: Calls) -> pd.DataFrame:
            if calls.on_host == on_host:
                return calls.rows[calls.rows.index.isin(labels)]
            return calls.of(labels if on_host else pd.Index(calls.data.kernels.op[labels].dropna()))

        figures = [name, format_ns(total_ns), counted(count, "call", "calls") if count else ""]
        label = " · ".join(filter(None, figures))
        note = tr("The frame's time is that of its kernels, on this call path only.")
        if on_host:
            note = prose(
                tr("The frame's time is its own and that of all it calls, on this call path only."),
                tr("The host operators' self times add up to it."),
            )
        self.reset(on_host, Focus(label, rows, note=note))

    def show_named(self, name: str, on_host: bool) -> None:
        """Show all calls of a name, which is all that the 0.1.0 extension knows of a frame."""
        self.grouping = TYPES
        self.reset(on_host)
        if name in self.calls.rows.type.cat.categories:
            self.go_to(name)
        else:
            self.text = name

    def _show(self, scope: Focus) -> None:
        """Show a part's kernels, or its operators if it launched none."""
        self.reset(scope=scope)
        if self.shown_calls().empty:
            self.reset(True, scope)
