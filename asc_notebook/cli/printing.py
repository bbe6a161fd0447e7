"""A result's words and tables on the terminal."""

from collections.abc import Sequence

import click

from asc_notebook.views.core.overview import Notice, Overview, TextTable
from asc_notebook.views.core.plain_text import overview_text, table_text


def print_report(
    heading: str, verdict: str, notices: list[Notice], tables: Sequence[TextTable]
) -> None:
    first, *others = tables
    top = overview_text(Overview(heading, verdict, notices, [], [], first))
    click.echo("\n\n".join([top, *map(table_text, others)]))
