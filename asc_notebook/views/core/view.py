"""A figure with its data, and the forms in which a notebook stores a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
from PIL.Image import Image

from asc_notebook.common.language import LANGUAGE
from asc_notebook.common.messages import clipped, prose, tr_count
from asc_notebook.common.typography import COLON
from asc_notebook.views.core import columns
from asc_notebook.views.core.overview import Notice, Overview, ShownFinding
from asc_notebook.views.core.plain_text import finding_text, overview_text, table_text
from asc_notebook.views.core.row_words import ROW_WORDS
from asc_notebook.views.core.text_table import TextTable, bounded_table, table_panel
from asc_notebook.views.html.embedding import embedded_payload, with_card
from asc_notebook.views.html.still import StillPlot, still_html
from asc_notebook.views.png.drawing import font_note, png_base64

# Bokeh is imported on use: it takes longer than all the rest of a result that has only tables.
if TYPE_CHECKING:
    from bokeh.models import UIElement

MIME_TYPE = "application/vnd.asc-notebook.view+json"
# The version of a saved output, whose shape the extension declares in payload.ts.
PAYLOAD_VERSION = 1
# With room for the indentation that saving adds, twenty outputs of this size stay under 15 MB.
OUTPUT_BYTES = 720_000
_DETAIL_LEVELS = (1, 0.5, 0.25, 0.1, 0.02)

Panel = dict[str, Any]
Figure: TypeAlias = "UIElement"


@dataclass(eq=False, repr=False)
class View:
    """A plot that displays in a notebook. `figure` is a plain Bokeh model, for use anywhere.

    Attributes:
        figure: The plain Bokeh model.
        title: The heading above the figure.
        note: What the figure merges or leaves out, or else why there is no figure. It may be empty.

    Example:
        >>> view = prof.timeline()
        >>> figure = view.figure
    """

    title: str
    note: str
    # Makes a new figure, with its data.
    _build: Callable[[], Figure] | None = None
    # Returns the panel of a view that the extension draws itself. Its argument is the level of
    # detail, where 1 is the most that a notebook's output gets.
    _describe: Callable[[float], Panel] | None = None
    # Paints the view, where a picture of the figure would not do.
    _paint: Callable[[], Image] | None = None
    # The heading says what was measured. It stands above the view when that is shown on its own.
    heading: str = ""
    # The view's numbers, for front ends that show only text.
    _text: str = ""
    # What a still copy shows of a view that has no picture.
    _table: TextTable | None = None

    @cached_property
    def figure(self) -> Figure:
        from bokeh.models import Div

        return self._build() if self._build else Div(text=self.note, render_as_text=True)

    def __repr__(self) -> str:
        return self.title + COLON + self.note if self.note else self.title

    def _panel(self, detail: float) -> Panel:
        content: Panel = {"kind": "note"}
        if self._describe:
            content = self._describe(detail)
        elif self._build:
            content = plot_panel(self._build())
        return {"title": self.title, "note": self.note, **content}

    def _picture(self) -> Image | None:
        if self._paint:
            return self._paint()
        if not self._build:
            return None
        from asc_notebook.views.png.figure_picture import picture_of

        return picture_of(self._build())

    def _still(self) -> StillPlot | TextTable:
        if self._table:
            return self._table
        picture = self._picture()
        if not picture:
            return StillPlot(self.title, "", self.note)
        return StillPlot(self.title, png_base64(picture), prose(self.note, font_note()))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return report_bundle(self.heading, parts=[self])


def payload(overview: Overview, panels: list[Panel], tabbed: bool = False) -> dict[str, Any]:
    """What the extension draws. The overview's table is only for still copies and text."""
    top = {key: value for key, value in msgspec.structs.asdict(overview).items() if key != "table"}
    content = {"overview": top, "tabbed": tabbed, "panels": panels}
    if LANGUAGE != "en":
        content["row_words"] = ROW_WORDS
    return msgspec.to_builtins({"version": PAYLOAD_VERSION, "language": LANGUAGE, **content})


def bundle(describe: Callable[[float], dict[str, Any]], still: str, text: str) -> dict[str, Any]:
    """One output as payload, HTML and text, with as much detail as its size allows.

    The HTML holds the payload too, since its script cannot read the output's other forms. If two
    full copies do not fit, the one outside the HTML is the coarsest, and the extension reads the
    other.
    """
    at = cache(describe)
    for detail in _DETAIL_LEVELS:
        output = {"text/html": with_card(still, at(detail)), "text/plain": text}
        for outside in (detail, _DETAIL_LEVELS[-1]) if _fits(output) else ():
            if _fits(whole := {MIME_TYPE: at(outside), **output}):
                return whole
    # The extension draws an output only if it has our type, however little that holds.
    whole = {MIME_TYPE: at(detail) | {"panels": []}, **output}
    return whole if _fits(whole) else {"text/html": still, "text/plain": text}


def _fits(output: dict[str, Any]) -> bool:
    return len(msgspec.json.format(msgspec.json.encode(output), indent=4)) <= OUTPUT_BYTES


def payload_of(output: dict[str, Any]) -> dict[str, Any]:
    """The fullest payload that an output holds."""
    return embedded_payload(output["text/html"]) or output[MIME_TYPE]


def plot_panel(figure: Figure) -> Panel:
    """The panel of a Bokeh figure. The figure loses its data, which is saved in our encoding."""
    from bokeh.embed import json_item
    from bokeh.models import ColumnDataSource

    sources = {}
    for number, source in enumerate(figure.select({"type": ColumnDataSource})):
        source.name = f"source {number}"
        sources[source.name] = columns.saved(source.data)
        source.data = {column: [] for column in source.data}
    # The figure is kept as a string, since saving a notebook sorts an object's keys, and Bokeh's
    # references depend on their order.
    encoded = msgspec.json.encode(json_item(figure), enc_hook=lambda number: number.item()).decode()
    return {"kind": "plot", "figure": encoded, "sources": sources}


_MOST_NOTICES = 20


def report_bundle(
    heading: str,
    verdict: str = "",
    notices: Sequence[Notice] = (),
    parts: Sequence[TextTable | View] = (),
    findings: Sequence[ShownFinding] = (),
    describe: Callable[[float], dict[str, Any]] | None = None,
    gain_note: str = "",
    gain_assumptions: str = "",
) -> dict[str, Any]:
    """What `_repr_mimebundle_` returns. The parts stand below the findings, in order.

    A plot is `View(title, note, build)`, where `build` makes a figure from `figures.new_figure`.
    `describe` gives the payload at a level of detail, if that is not to be these same parts.
    """
    content = Overview(heading, verdict, list(notices), findings=list(findings))
    content.gain_note, content.gain_assumptions = gain_note, gain_assumptions
    content = bounded(content)
    parts = [bounded_table(part) if isinstance(part, TextTable) else part for part in parts]

    def in_order(detail: float) -> dict[str, Any]:
        return payload(content, [panel_of(part, detail) for part in parts])

    still = still_html(content, [p if isinstance(p, TextTable) else p._still() for p in parts])
    return bundle(describe or in_order, still, parts_text(content, parts))


def panel_of(part: TextTable | View, detail: float) -> Panel:
    return table_panel(part, detail) if isinstance(part, TextTable) else part._panel(detail)


def parts_text(content: Overview, parts: Sequence[TextTable | View]) -> str:
    top = msgspec.structs.replace(content, findings=[])
    texts = [overview_text(top), *map(finding_text, content.findings)]
    texts.append(prose(content.gain_note, content.gain_assumptions))
    for part in parts:
        if isinstance(part, TextTable):
            texts.append(table_text(part))
        else:
            texts += [part._text or repr(part)] if part.note or len(parts) == 1 else []
    return "\n\n".join(filter(None, texts))


def bounded(content: Overview) -> Overview:
    """An output's size must not grow with the number of problems or the length of names."""
    notices = [Notice(n.severity, clipped(n.text)) for n in content.notices[:_MOST_NOTICES]]
    if more := len(content.notices[_MOST_NOTICES:]):
        text = tr_count(
            "{more:,} more notice is in `problems`.",
            "{more:,} more notices are in `problems`.",
            more,
        )
        notices.append(Notice("info", text.format(more=more)))
    findings = [
        msgspec.structs.replace(finding, evidence=clipped(finding.evidence))
        for finding in content.findings[:_MOST_NOTICES]
    ]
    table = bounded_table(content.table)
    return msgspec.structs.replace(content, notices=notices, findings=findings, table=table)
