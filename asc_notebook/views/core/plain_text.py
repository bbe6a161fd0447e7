"""Results as plain text, for terminals and simple front ends, and as Markdown."""

import re
import unicodedata
from collections.abc import Sequence

from tabulate import tabulate

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.typography import COLON, cut, cut_within, width_of
from asc_notebook.views.core.overview import Notice, Overview, ShownFinding
from asc_notebook.views.core.text_table import TextTable

_LONGEST_NAME = 72
# A row such as `train.py:7  loss.backward()`, and any short remark in brackets after it.
_PLACE_AND_CODE = re.compile(r"(.{1,50}:\d+  .*?)((?: \(\w{1,12}\)|（\w{1,12}）)?)")


def overview_text(overview: Overview) -> str:
    figures = [part.label for part in overview.split] + overview.facts
    lines = [*notice_lines(overview.warnings), overview.heading, without_controls(overview.verdict)]
    lines += [*(f"  {figure}" for figure in figures), *notice_lines(overview.remarks)]
    for first in overview.findings[:1]:
        advice = tr("First advice: {title}.").format(title=first.headline)
        lines.append(without_controls(prose(advice, first.fix)))
        lines += filter(None, [overview.gain_note])
    return "\n".join([*lines, "", table_text(overview.table)]).strip("\n")


def finding_text(finding: ShownFinding) -> str:
    lines = (finding.headline, finding.evidence, finding.fix)
    return "\n".join(map(without_controls, filter(None, lines)))


def notice_lines(notices: list[Notice]) -> list[str]:
    return [f"{notice.label}{COLON}{without_controls(notice.text)}" for notice in notices]


def table_text(table: TextTable) -> str:
    rows = [[without_controls(cell) for cell in row] for row in (table.columns, *table.rows)]
    rows = [[_shortened(name), *cells] for name, *cells in rows] if table.rows else []
    lines = [without_controls(table.title), aligned(rows, table.sides), table.note]
    return "\n".join(filter(None, lines))


def aligned(rows: Sequence[Sequence[str]], sides: Sequence[str] | None = None) -> str:
    """Rows of text in columns, which are set to the left unless `sides` says otherwise."""
    # Importing tabulate would slow down the import of the package.
    from tabulate import tabulate

    if not rows:
        return ""
    return tabulate(
        rows, (), "plain", colalign=sides, disable_numparse=True, preserve_whitespace=True
    )


def without_controls(text: str) -> str:
    """Spell out control characters, so that no name can move the cursor or recolour a terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _shortened(name: str) -> str:
    """Code loses its end and a name its middle. A remark in brackets stays whole."""
    if line := _PLACE_AND_CODE.fullmatch(name):
        return cut(line[1], _LONGEST_NAME - width_of(line[2])) + line[2]
    return name if name.startswith(("(", "（")) else cut_within(name, _LONGEST_NAME)


_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#!]")
# A forge makes a mention, a link or an emoji of these even if they are escaped. A zero-width space
# stops that.
_AUTOMATIC = re.compile(r"@(?=\w)|:(?=//)|(?<=www)\.|#(?=\d)|(?<![\w:]):(?=\w+:)")


def markdown(
    heading: str, sentences: Sequence[str], notices: Sequence[Notice], tables: Sequence[TextTable]
) -> str:
    """The first of the sentences is the verdict, and is set in bold."""
    first, *others = map(_escaped, sentences)
    blocks = [f"**{first}**", *others, _escaped(heading)]
    blocks += [f"> **{notice.label}{COLON.strip()}** {_escaped(notice.text)}" for notice in notices]
    for table in tables:
        head, *body = ([_escaped(cell) for cell in row] for row in (table.columns, *table.rows))
        if body:
            blocks.append(tabulate(body, head, "pipe", colalign=table.sides, disable_numparse=True))
        blocks.append(_escaped(table.note))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _AUTOMATIC.sub("\\g<0>\u200b", _CONTROL.sub(" ", text)))
