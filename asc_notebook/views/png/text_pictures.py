"""The words and tables of a result as pictures, laid out as labextension/style lays them out."""

import re
from collections.abc import Sequence

from PIL import Image, ImageChops

from asc_notebook.common.messages import tr
from asc_notebook.views.core.overview import Notice, Overview, ShownFinding
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.png import drawing
from asc_notebook.views.png.drawing import BOLD, MARGIN, MUTED, NOTE, PLAIN, RIGHT, Style, gap

_VERDICT, _EXPLANATION = Style(14, is_bold=True), Style(13)
# A box has two colours: that of the bar at its side, and that of its ground.
_ADVICE = "#2b7de9", "#e2edfc"
_BOXES = {
    "error": ("#e53935", "#fce0df"),
    "warning": ("#f59e0b", "#fdeed4"),
    "info": (drawing.RULE, "white"),
}
_SAVING = "#c9ebe3"
_INDENT, _COLUMN_GAP, _NARROWEST_FIGURES = 10, 20, 56
_MOST_ROWS, _MOST_NOTICES, _CELL_LINES = 30, 4, 3


def overview(content: Overview) -> Image.Image:
    # The verdict's first sentence is set in bold.
    lead, *rest = re.split(r"(?<=\.) (?=[A-Z])|(?<=。)", content.verdict, maxsplit=1)
    return drawing.stacked(
        [
            *_notices(content.warnings),
            drawing.paragraph(content.heading, NOTE),
            drawing.paragraph(lead, _VERDICT),
            drawing.paragraph("".join(rest), _EXPLANATION),
            gap(4),
            *([_split(content)] if content.split or content.facts else []),
            *_notices(content.remarks),
        ]
    )


def first_advice(finding: ShownFinding) -> Image.Image:
    return _boxed([_headline(finding, _INDENT), _prose(finding.fix, PLAIN, _INDENT)], *_ADVICE)


def advice(finding: ShownFinding) -> Image.Image:
    lines = [_headline(finding), _prose(finding.evidence, MUTED), _prose(finding.fix, PLAIN)]
    rule, draw = drawing.canvas(1)
    draw.line((MARGIN, 0, RIGHT, 0), drawing.RULE)
    return drawing.stacked([rule, gap(6), *lines, gap(6)])


def titled(title: str, body: Image.Image, note: str) -> Image.Image:
    below = [gap(4), _prose(note, NOTE)] if note else []
    return drawing.stacked([gap(8), drawing.paragraph(title, BOLD), body, *below])


def table(content: TextTable) -> Image.Image:
    shown = content.head(_MOST_ROWS)
    rows = [shown.columns, *shown.rows] if shown.rows else []
    is_figures = content.figure_columns
    widths = _column_widths(rows, is_figures) if rows else []
    strips = [
        _row(cells, widths, is_figures, PLAIN if number else MUTED)
        for number, cells in enumerate(rows)
    ]
    return titled(content.title, drawing.stacked(strips), shown.note)


def _column_widths(rows: list[list[str]], is_figures: list[bool]) -> list[float]:
    """The widest columns give way, and the columns of text share what room is left."""
    room = RIGHT - MARGIN - _COLUMN_GAP * (len(is_figures) - 1)
    widths = [
        max(_NARROWEST_FIGURES * is_figure, *(drawing.text_width(cell) + 4 for cell in column))
        for column, is_figure in zip(zip(*rows, strict=True), is_figures, strict=True)
    ]
    while sum(widths) > max(room, len(widths)):
        widths[widths.index(max(widths))] *= 0.97
    shares = [width * (not is_figure) for width, is_figure in zip(widths, is_figures, strict=True)]
    spare = (room - sum(widths)) / sum(shares)
    return [width + spare * share for width, share in zip(widths, shares, strict=True)]


def _row(
    cells: list[str], widths: list[float], is_figures: list[bool], style: Style
) -> Image.Image:
    columns = [
        drawing.wrapped(cell, width, style, _CELL_LINES)
        for cell, width in zip(cells, widths, strict=True)
    ]
    image, draw = drawing.canvas(max(1, *map(len, columns)) * style.line_height + 4)
    left = float(MARGIN)
    for lines, width, on_right in zip(columns, widths, is_figures, strict=True):
        for number, line in enumerate(lines):
            middle = 1 + (number + 0.5) * style.line_height
            drawing.write(draw, left + width * on_right, middle, line, style, align=on_right)
        left += width + _COLUMN_GAP
    draw.line((MARGIN, image.height - 1, RIGHT, image.height - 1), drawing.RULE)
    return image


def _split(content: Overview) -> Image.Image:
    image, draw = drawing.canvas(40)
    left = label_left = float(MARGIN)
    for part in content.split:
        right = left + part.share * (RIGHT - MARGIN)
        draw.rectangle((left, 3, right, 12), part.color)
        left, label_left = right, drawing.legend(draw, label_left, 26, part.label, part.color)
    drawing.write(draw, label_left, 26, "   ".join(content.facts), room=RIGHT - label_left)
    return image


def _notices(notices: list[Notice]) -> list[Image.Image]:
    if len(notices) > _MOST_NOTICES + 1:
        notices = [*notices[:_MOST_NOTICES], Notice("info", tr("More notices are in `problems`."))]
    return list(map(_notice, notices))


def _notice(notice: Notice) -> Image.Image:
    style = {"error": BOLD, "warning": PLAIN}.get(notice.severity, MUTED)
    return _boxed([_prose(notice.text, style, _INDENT)], *_BOXES[notice.severity])


def _headline(finding: ShownFinding, indent: int = 0) -> Image.Image:
    image, draw = drawing.canvas(20 if finding.title or finding.saving else 0)
    left, saving_width = float(MARGIN + indent), drawing.text_width(finding.saving) + 14
    if finding.title:
        left += 10 + drawing.write(draw, left, 9, finding.title, BOLD, RIGHT - left - saving_width)
    if finding.saving:
        draw.rounded_rectangle((left, 1, left + saving_width, 17), 8, _SAVING)
        drawing.write(draw, left + 7, 9, finding.saving)
    return image


def _prose(text: str, style: Style, indent: int = 0) -> Image.Image:
    """A paragraph without the backticks that mark code."""
    return drawing.paragraph(re.sub(r"`([^`]+)`", r"\1", text), style, indent)


def _boxed(strips: Sequence[Image.Image], bar: str, ground: str) -> Image.Image:
    image = drawing.stacked([gap(4), *strips, gap(4)])
    tint, draw = drawing.canvas(image.height)
    draw.rectangle((MARGIN, 0, RIGHT, image.height), ground)
    draw.rectangle((MARGIN, 0, MARGIN + 2, image.height), bar)
    return drawing.stacked([gap(2), ImageChops.multiply(image, tint), gap(4)])
