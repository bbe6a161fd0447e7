"""Any result but a profile, in a cell: heading, verdict, notices, advice, tables and plots."""

from collections.abc import Sequence
from typing import Any

import msgspec

from asc_notebook.common.messages import clipped, tr_count
from asc_notebook.views.core.overview import Notice, Overview, ShownFinding, TextTable
from asc_notebook.views.core.plain_text import finding_text, overview_text, table_text
from asc_notebook.views.core.view import Panel, View, bundle, payload
from asc_notebook.views.png import text_pictures

_MOST_ROWS, _MOST_NOTICES = 200, 20


def report_bundle(
    heading: str,
    verdict: str = "",
    notices: Sequence[Notice] = (),
    parts: Sequence[TextTable | View] = (),
    findings: Sequence[ShownFinding] = (),
) -> dict[str, Any]:
    """What `_repr_mimebundle_` returns. The parts stand below the findings, in order.

    A plot is `View(title, note, build)`, where `build` makes a figure from `figures.new_figure`.
    """
    content = bounded(Overview(heading, verdict, list(notices), findings=list(findings)))
    parts = [bounded_table(part) if isinstance(part, TextTable) else part for part in parts]
    pictures = [text_pictures.overview(content), *map(text_pictures.advice, content.findings)]
    top = msgspec.structs.replace(content, findings=[])
    texts = [overview_text(top), *map(finding_text, content.findings)]
    for part in parts:
        if isinstance(part, TextTable):
            pictures.append(text_pictures.table(part))
            texts.append(table_text(part))
        else:
            pictures.append(part._titled_picture())
            texts += [part._text or repr(part)] if part.note or len(parts) == 1 else []

    def describe(detail: float) -> dict[str, Any]:
        panels = [table_panel(p) if isinstance(p, TextTable) else p._panel(detail) for p in parts]
        return payload(content, panels)

    return bundle(describe, pictures, "\n\n".join(filter(None, texts)))


def table_panel(table: TextTable) -> Panel:
    return {"kind": "table", **msgspec.structs.asdict(table), "figures": table.figure_columns}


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


def bounded_table(table: TextTable) -> TextTable:
    shown = table.head(_MOST_ROWS)
    shown.rows = [[clipped(cell, 300) for cell in row] for row in shown.rows]
    return shown
