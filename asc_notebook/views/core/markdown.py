"""A result as GitHub-flavoured Markdown, for a job summary or a review comment."""

import re
from collections.abc import Sequence

from asc_notebook.views.core.overview import Notice, TextTable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#!]")
# Escapes do not stop a forge from making a mention, a link or an emoji of these.
_AUTOMATIC = re.compile(r"@(?=\w)|:(?=//)|(?<=www)\.|#(?=\d)|(?<![\w:]):(?=\w+:)")


def markdown(
    heading: str, sentences: Sequence[str], notices: Sequence[Notice], tables: Sequence[TextTable]
) -> str:
    first, *others = map(_text, sentences)
    blocks = [f"**{first}**", *others, _text(heading)]
    blocks += [f"> **{notice.severity.capitalize()}:** {_text(notice.text)}" for notice in notices]
    for table in tables:
        rule = ["--:" if is_figure else ":--" for is_figure in table.figure_columns]
        head, *body = ([_text(cell) for cell in row] for row in (table.columns, *table.rows))
        lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)] if body else []
        blocks += ["\n".join(lines), _text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _AUTOMATIC.sub("\\g<0>\u200b", _CONTROL.sub(" ", text)))
