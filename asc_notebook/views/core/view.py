"""A figure with its data, and the forms in which a notebook stores it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
from PIL.Image import Image

from asc_notebook.views.core import columns
from asc_notebook.views.core.overview import Overview
from asc_notebook.views.core.plain_text import overview_text
from asc_notebook.views.png import drawing, text_pictures

# Bokeh is imported on use: it takes longer than all the rest of a result that has only tables.
if TYPE_CHECKING:
    from bokeh.models import UIElement

MIME_TYPE = "application/vnd.asc-notebook.view+json"
# The version of a saved output, whose shape the extension declares in payload.ts.
PAYLOAD_VERSION = 1
# With room for the indentation that saving adds, an output of this size stays under 500 kB.
OUTPUT_BYTES = 440_000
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

    @cached_property
    def figure(self) -> Figure:
        from bokeh.models import Div

        return self._build() if self._build else Div(text=self.note, render_as_text=True)

    def __repr__(self) -> str:
        return f"{self.title}: {self.note}" if self.note else self.title

    def _panel(self, detail: float) -> Panel:
        content: Panel = {"kind": "note"}
        if self._describe:
            content = self._describe(detail)
        elif self._build:
            content = _plot(self._build())
        return {"title": self.title, "note": self.note, **content}

    def _picture(self) -> Image:
        if self._paint:
            return self._paint()
        if not self._build:
            return drawing.paragraph(self.note, drawing.MUTED)
        from asc_notebook.views.png.figure_picture import picture_of

        return picture_of(self._build())

    def _titled_picture(self) -> Image:
        # Without a figure, the picture itself is the note.
        return text_pictures.titled(self.title, self._picture(), self.note if self._build else "")

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        top = Overview(self.heading)
        pictures = [text_pictures.overview(top), self._titled_picture()]
        text = "\n\n".join(filter(None, [overview_text(top), self._text or repr(self)]))
        return bundle(lambda detail: payload(top, [self._panel(detail)]), pictures, text)


def payload(overview: Overview, panels: list[Panel], tabbed: bool = False) -> dict[str, Any]:
    """What the extension draws. The overview's table is only for the picture and the text."""
    top = {key: value for key, value in msgspec.structs.asdict(overview).items() if key != "table"}
    content = {"version": PAYLOAD_VERSION, "overview": top, "tabbed": tabbed, "panels": panels}
    return msgspec.to_builtins(content)


def bundle(
    describe: Callable[[float], dict[str, Any]], pictures: list[Image], text: str
) -> dict[str, Any]:
    """One output as payload, picture and text, with as much detail as its size allows."""
    fallbacks = {"image/png": drawing.png_base64(pictures), "text/plain": text}
    for detail in _DETAIL_LEVELS:
        output = {MIME_TYPE: describe(detail), **fallbacks}
        if len(msgspec.json.format(msgspec.json.encode(output), indent=4)) <= OUTPUT_BYTES:
            return output
    return fallbacks


def _plot(figure: Figure) -> Panel:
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
