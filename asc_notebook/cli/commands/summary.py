"""`asc-notebook summary` and `top`."""

import click

from asc_notebook.analysis.profile.top import GROUPINGS
from asc_notebook.analysis.profile.verdict import verdict
from asc_notebook.api.profile import Profile
from asc_notebook.cli.options import as_json, print_json, with_profile
from asc_notebook.common.messages import tr
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.overview import heading, notices, overview, top_table


@click.command()
@with_profile
@as_json
def summary(profile: Profile, as_json: bool) -> None:
    """Print the verdict, the time split and the top operators of the capture at PATH."""
    if not as_json:
        click.echo(plain_text.overview_text(overview(profile._data)))
        return
    figures = profile.summary().to_dict()
    problems = profile.problems.to_dict("records")
    print_json(
        {**figures, "verdict": verdict(profile._data), "info": profile.info, "problems": problems}
    )


@click.command()
@with_profile
@click.option("--by", type=click.Choice(GROUPINGS), default="type", show_default=True)
@click.option(
    "-n", "rows", type=click.IntRange(1), help=tr("Rows to print: 20, or with --json all.")
)
@as_json
def top(profile: Profile, by: str, rows: int | None, as_json: bool) -> None:
    """Rank where the time of the capture at PATH went."""
    table = profile.top(by)
    for line in plain_text.notice_lines(notices(profile._data)):
        click.echo(line, err=True)
    if as_json:
        print_json(table[:rows].to_dict("records"))
    else:
        click.echo(heading(profile._data))
        click.echo(plain_text.table_text(top_table(profile._data, by, table, rows or 20)))
