"""`asc-notebook export`."""

from pathlib import Path

import click

from asc_notebook.api.exporting import redacted_content
from asc_notebook.api.profile import Profile
from asc_notebook.cli.options import force, redact, with_profile
from asc_notebook.common.messages import tr
from asc_notebook.export.targets import check_profile_target, suffix_of
from asc_notebook.store.npuprof import SUFFIX
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.overview import notices


@click.command()
@with_profile
@click.argument("targets", nargs=-1, type=Path)
@click.option("-o", "--output", "outputs", multiple=True, type=Path, help=tr("Another target."))
@redact
@force
def export(
    profile: Profile,
    targets: tuple[Path, ...],
    outputs: tuple[Path, ...],
    redact: bool,
    force: bool,
) -> None:
    """Write the capture at PATH to each of TARGETS, in the format that its suffix names.

    \b
    .html        an offline report
    .ipynb       an executed notebook, with its .npuprof beside it
    .json        a small summary, the baseline of a comparison
    .csv         the kernels, or the operators on the CPU
    .svg         a flame graph
    .trace.json  a trace for Perfetto
    .npuprof     the whole profile, for asc_notebook
    """
    if not targets + outputs:
        raise click.UsageError(tr("Name a file to write, such as report.html."))
    # It brings in Bokeh, which the other commands start without.
    from asc_notebook.export.formats import PROFILE_SUFFIXES

    try:
        for target in targets + outputs:
            suffix_of(target, (*PROFILE_SUFFIXES, SUFFIX))
            check_profile_target(target, profile._data, force)
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    for target in targets + outputs:
        write = profile.save if target.suffix.lower() == SUFFIX else profile.export
        try:
            click.echo(write(target, redact=redact, overwrite=force))
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from None
    lines = plain_text.notice_lines(notices(profile._data))
    paths = [profile._data.opened_from, profile.info["source"]]
    for line in redacted_content(lines, paths, profile.info) if redact else lines:
        click.echo(line, err=True)
