"""A result as GitHub-flavoured Markdown, for a job summary or a review comment."""

import re
from collections.abc import Sequence

from tabulate import tabulate

from asc_notebook.views.core.overview import Notice, TextTable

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
    blocks += [f"> **{notice.label}:** {_escaped(notice.text)}" for notice in notices]
    for table in tables:
        head, *body = ([_escaped(cell) for cell in row] for row in (table.columns, *table.rows))
        if body:
            blocks.append(tabulate(body, head, "pipe", colalign=table.sides, disable_numparse=True))
        blocks.append(_escaped(table.note))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _AUTOMATIC.sub("\\g<0>\u200b", _CONTROL.sub(" ", text)))
