"""Results as plain text, for terminals and for front ends that show nothing else."""

import re
import unicodedata
from collections.abc import Sequence

from asc_notebook.common.messages import clipped, clipped_within
from asc_notebook.views.core.overview import Notice, Overview, ShownFinding, TextTable

_LONGEST_NAME = 72
_PLACE_AND_CODE = re.compile(r"(.{1,50}:\d+  .*?)((?: \(\w{1,12}\))?)")


def overview_text(overview: Overview) -> str:
    figures = [part.label for part in overview.split] + overview.facts
    lines = [*notice_lines(overview.warnings), overview.heading, printable(overview.verdict)]
    lines += [*(f"  {figure}" for figure in figures), *notice_lines(overview.remarks)]
    lines += [printable(finding.headline) for finding in overview.findings[:1]]
    return "\n".join([*lines, "", table_text(overview.table)]).strip("\n")


def finding_text(finding: ShownFinding) -> str:
    title = f"{finding.title} ({finding.saving})" if finding.saving else finding.title
    lines = (title if finding.title else finding.saving, finding.evidence, finding.fix)
    return "\n".join(map(printable, filter(None, lines)))


def notice_lines(notices: list[Notice]) -> list[str]:
    return [f"{notice.severity.capitalize()}: {printable(notice.text)}" for notice in notices]


def table_text(table: TextTable) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.columns, *table.rows)]
    rows = [[_shortened(name), *cells] for name, *cells in rows] if table.rows else []
    lines = [printable(table.title), aligned(rows, table.figure_columns), table.note]
    return "\n".join(filter(None, lines))


def aligned(rows: Sequence[Sequence[str]], on_right: Sequence[bool] = ()) -> str:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    sides = on_right or [False] * len(widths)
    return "\n".join("  ".join(map(_padded, row, widths, sides)).rstrip() for row in rows)


def _padded(cell: str, width: int, on_right: bool) -> str:
    padding = " " * (width - _width(cell))
    return padding + cell if on_right else cell + padding


def printable(text: str) -> str:
    """A name must not be able to move the cursor or recolour the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _shortened(name: str) -> str:
    # Code is known by its start.
    if line := _PLACE_AND_CODE.fullmatch(name):
        return clipped(line[1], _LONGEST_NAME - len(line[2])) + line[2]
    return name if name.startswith("(") else clipped_within(name, _LONGEST_NAME)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
