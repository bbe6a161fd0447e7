"""The drill-down's widgets. One page of rows is made once, and then only relabelled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import ipywidgets as widgets
import pandas as pd
from IPython.display import display

from asc_notebook.analysis.profile.calls import is_pause
from asc_notebook.common.messages import clipped, tr
from asc_notebook.common.units import counted, format_share
from asc_notebook.views.core.overview import counted_calls
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.drilldown import markup
from asc_notebook.views.drilldown.buttons import OnceButton
from asc_notebook.views.drilldown.state import (
    CALLS,
    CHANGED,
    CLOSED,
    GROUPS,
    REVEAL,
    SHAPES,
    TYPES,
    Chosen,
    DrillState,
)
from asc_notebook.views.profile.indexes import Indexes

PAGE_ROWS = 14
_WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
# The columns of figures at each level. The first column names the row, and the last is its share.
_SUMS = {"count": tr("Calls"), "total_ns": tr("Total"), "mean_ns": tr("Mean"), "max_ns": tr("Max")}
_SINGLES = {
    "step": tr("Step"),
    "start_ns": tr("Start"),
    "total_ns": tr("Counted"),
    "duration_ns": tr("Duration"),
}
# For each grouping: its heading, the first crumb, and a count of its groups.
_GROUPINGS: dict[str, tuple[str, str, Callable[[int], str]]] = {
    TYPES: (tr("Type"), tr("All types"), lambda n: counted(n, "type", "types")),
    "category": (
        tr("Category"),
        tr("All categories"),
        lambda n: counted(n, "category", "categories"),
    ),
    # The rows have one for what lies outside the layers, or in no phase.
    "layer": (tr("Layer"), tr("All layers"), lambda n: counted(n, "row", "rows")),
    "phase": (tr("Phase"), tr("All phases"), lambda n: counted(n, "row", "rows")),
}
_HEADINGS = {
    GROUPS: {"name": "", **_SUMS, "share": tr("Share")},
    TYPES: {"name": tr("Type"), **_SUMS, "share": tr("Share")},
    SHAPES: {"name": tr("Input shapes"), **_SUMS, "share": tr("Share")},
    CALLS: {"name": tr("Call"), **_SINGLES, "share": tr("Share")},
}
Made = TypeVar("Made", bound=widgets.Widget)


class DrillDown(widgets.VBox):
    """Goes from operator type to shape to single call. `selection` hands the rows to pandas.

    It can also start from categories, layers or phases.

    Example:
        >>> drilldown = prof.explore()
        >>> kernels = drilldown.selection
    """

    def __init__(
        self,
        indexes: Indexes,
        choice: Chosen | None,
        listener: Callable[[str, "DrillDown"], None],
        can_reveal: bool = False,
    ) -> None:
        super().__init__(_dom_classes=["asc-drill"])
        self.state = state = DrillState(indexes)
        if choice:
            state.restore(choice)
        self._listener = listener
        self._page, self._is_redrawing, self._moves = pd.DataFrame(), False, 0
        # Every widget would otherwise open a layout and a style of its own.
        self._plain = widgets.Layout()
        self._styles: dict[type, widgets.Widget] = {}
        self._owned = [self.layout, self._plain]

        sides = [(tr("Kernels"), False), (tr("Host operators"), True)]
        self._side = self._make(widgets.Dropdown, "asc-side", options=sides, value=state.on_host)
        self._grouping = self._make(widgets.Dropdown, "asc-grouping")
        self._grouping.observe(self._acting(self._regroup), "value")
        self._filter = self._make(widgets.Text, "asc-filter", placeholder=tr("Filter"))
        self._side.observe(self._acting(self._switch_side), "value")
        self._filter.observe(self._acting(self._set_filter), "value")
        self._scope = self._button("asc-scope", self._clear_scope)
        self._crumbs = [self._button("asc-crumb", partial(state.climb, n)) for n in range(4)]
        self._reveal = self._make(widgets.Button, "asc-action", description=tr("Show in timeline"))
        self._reveal.on_click(lambda _: listener(REVEAL, self))
        self._show(self._reveal, can_reveal and len(indexes.lanes) > 0)
        self._headings = [self._button("asc-sort", partial(self._sort, n)) for n in range(6)]
        self._rows = [self._row(number) for number in range(PAGE_ROWS)]
        # Quick clicks on these are meant to turn several pages.
        turns = (partial(self._turn, by) for by in (-1, 1))
        self._turners = [self._button("asc-turn", turn, widgets.Button) for turn in turns]
        self._count, self._pane = self._make(widgets.HTML), self._make(widgets.HTML, "asc-pane")

        bar = [self._side, self._grouping, self._scope, *self._crumbs, self._filter]
        head = self._box("asc-head", *self._headings)
        pager = self._box("asc-pager", self._count, *self._turners, self._reveal)
        table = self._make(widgets.VBox, "asc-rows", children=[head, *self._rows, pager])
        style = self._make(widgets.HTML, "asc-hidden", value=markup.style(self.model_id))
        gone = self._make(widgets.HTML, "asc-gone", value=markup.disconnected())
        body = self._box("asc-body", table, self._pane)
        self.children = [style, gone, self._box("asc-bar", *bar), body]
        self.redraw()

    @property
    def selection(self) -> pd.DataFrame:
        """The chosen rows of `kernels`, or of `ops` for host operators, with their labels."""
        return self.state.selection()

    def __repr__(self) -> str:
        calls = counted_calls(len(self.selection), self.state.on_host)
        return tr("<Drill-down: {calls} selected>").format(calls=calls)

    def _ipython_display_(self) -> None:
        """A still copy follows the widget, which hides it for as long as it can be shown."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({_WIDGET_TYPE: view, "text/plain": repr(self)}, raw=True)
        rows = [
            [self._name(row), *markup.cells(self.state, row), format_share(row.share)]
            for _, row in self._page.iterrows()
        ]
        table = TextTable(list(self._titles.values()), rows, self._count.value)
        display(markup.still_copy(self.state, table, self.model_id), raw=True)

    def close(self) -> None:
        if self.comm is not None:
            self._listener(CLOSED, self)
            for widget in reversed(self._owned):
                widget.close()
        super().close()

    def redraw(self) -> None:
        self._is_redrawing = True
        try:
            self._draw_bar()
            self._draw_table()
            self._pane.value = markup.side_pane(self.state)
        finally:
            self._is_redrawing = False

    def _draw_bar(self) -> None:
        state, data = self.state, self.state.indexes.data
        self._side.value, self._filter.value = state.on_host, state.text
        self._show(self._side, len(data.kernels) > 0 and len(data.ops) > 0)
        self._label(self._scope, state.scope and f"✕ {state.scope.label}")
        offered = [TYPES, *state.calls.groupings]
        options = tuple(
            (tr("By {group}").format(group=_GROUPINGS[by][0].lower()), by) for by in offered
        )
        with self._grouping.hold_sync():
            if self._grouping.options != options:
                self._grouping.options = options
            self._grouping.value = state.grouping
        self._show(self._grouping, len(offered) > 1)
        path = [_GROUPINGS[state.grouping][1], *(f"› {shown_name(name)}" for name in state.path)]
        path += [""] * (len(self._crumbs) - len(path))
        for depth, (crumb, name) in enumerate(zip(self._crumbs, path, strict=True)):
            self._label(crumb, name)
            crumb.disabled = not any(path[depth + 1 :]) and state.call is None

    def _draw_table(self) -> None:
        state, table = self.state, self.state.table()
        (self.add_class if state.level == CALLS else self.remove_class)("asc-at-calls")
        if state.call is not None and state.call in table.index:
            state.page = table.index.get_loc(state.call) // PAGE_ROWS
        state.page = min(max(state.page, 0), max(len(table) - 1, 0) // PAGE_ROWS)
        first = state.page * PAGE_ROWS
        self._page = table[first : first + PAGE_ROWS]
        for button, (column, title) in zip(self._headings, self._titles.items(), strict=True):
            arrow = (" ▾" if state.descending else " ▴") if column == state.sort_by else ""
            button.description = title + arrow
        for number, box in enumerate(self._rows):
            self._show(box, number < len(self._page))
            if number < len(self._page):
                self._draw_row(box, self._page.iloc[number])
        self._draw_pager(first, len(table))

    @property
    def _titles(self) -> dict[str, str]:
        state = self.state
        on_host = {"total_ns": tr("Self")} if state.on_host else {}
        group = {"name": _GROUPINGS[state.grouping][0]} if state.level == GROUPS else {}
        return _HEADINGS[state.level] | on_host | group

    def _name(self, row: pd.Series) -> str:
        if self.state.level != CALLS:
            return clipped(shown_name(row["name"]), 300)
        numbered = tr("Pause {number:,.0f}") if row.name < 0 else tr("Call {number:,.0f}")
        return numbered.format(number=row["name"])

    def _draw_row(self, box: widgets.HBox, row: pd.Series) -> None:
        button, cells = box.children
        self._label(button, self._name(row))
        cells.value = markup.figures(self.state, row)
        is_chosen = self.state.level == CALLS and row.name == self.state.call
        (box.add_class if is_chosen else box.remove_class)("asc-chosen")

    def _draw_pager(self, first: int, count: int) -> None:
        text = {
            GROUPS: _GROUPINGS[self.state.grouping][2](count),
            TYPES: counted(count, "type", "types"),
            SHAPES: counted(count, "shape", "shapes"),
            CALLS: counted(count, "call", "calls"),
        }[self.state.level]
        if self.state.level == CALLS and is_pause(self._page).any():
            text = counted(count, "pause", "pauses")
        last, is_paged = first + len(self._page), count > PAGE_ROWS
        if is_paged:
            text = tr("{first:,}–{last:,} of {all}").format(first=first + 1, last=last, all=text)
        self._count.value = text
        previous, following = self._turners
        self._label(previous, tr("‹ Previous") if is_paged else None)
        self._label(following, tr("Next ›") if is_paged else None)
        previous.disabled, following.disabled = first == 0, last == count

    def _switch_side(self) -> None:
        self.state.on_host = self._side.value
        self.state.group_by(self.state.grouping)

    def _regroup(self) -> None:
        self.state.group_by(self._grouping.value)

    def _set_filter(self) -> None:
        self.state.text, self.state.call, self.state.page = self._filter.value, None, 0

    def _clear_scope(self) -> None:
        self.state.scope = None

    def _sort(self, number: int) -> None:
        self.state.sort(list(_HEADINGS[self.state.level])[number])

    def _turn(self, by: int) -> None:
        self.state.call = None
        self.state.page += by

    def _choose(self, number: int) -> None:
        # A second click can arrive after the first has replaced the rows.
        if number < len(self._page):
            self.state.choose(self._page.iloc[number])

    def _acting(self, action: Callable[[], None]) -> Callable[[object], None]:
        """Make a widget's callback, which ignores the changes that redrawing itself causes."""

        def act(_: object) -> None:
            if not self._is_redrawing:
                place = self.state.scope, self.state.level
                action()
                if place != (self.state.scope, self.state.level):
                    self._hold_clicks()
                self.redraw()
                self._listener(CHANGED, self)

        return act

    def _hold_clicks(self) -> None:
        """Other buttons may have moved under the pointer, between the two clicks of a double click.

        An animation keeps the pointer off them for a moment. It restarts when its name changes.
        """
        with self.hold_sync():
            self.remove_class(f"asc-moved-{self._moves % 2}")
            self._moves += 1
            self.add_class(f"asc-moved-{self._moves % 2}")

    def _make(self, kind: type[Made], *classes: str, **traits: Any) -> Made:
        """Make a widget that is closed with the drill-down."""
        if kind in self._styles:
            traits["style"] = self._styles[kind]
        widget = kind(_dom_classes=classes, layout=self._plain, **traits)
        if "style" not in traits and hasattr(widget, "style"):
            self._styles[kind] = widget.style
            self._owned.append(widget.style)
        self._owned.append(widget)
        return widget

    def _button(
        self, css_class: str, action: Callable[[], None], kind: type[widgets.Button] = OnceButton
    ) -> widgets.Button:
        button = self._make(kind, css_class)
        button.on_click(self._acting(action))
        return button

    def _box(self, css_class: str, *children: widgets.Widget) -> widgets.HBox:
        return self._make(widgets.HBox, css_class, children=children)

    def _row(self, number: int) -> widgets.HBox:
        name = self._button("asc-name", partial(self._choose, number))
        return self._box("asc-row", name, self._make(widgets.HTML))

    def _show(self, widget: widgets.Widget, is_shown: bool) -> None:
        (widget.remove_class if is_shown else widget.add_class)("asc-hidden")

    def _label(self, button: widgets.Button, text: str | None) -> None:
        """A button's description is text, never markup."""
        self._show(button, bool(text))
        with button.hold_sync():
            button.description = button.tooltip = clipped(text or "", 300)
