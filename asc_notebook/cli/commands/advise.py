"""`asc-notebook advise`."""

import click

from asc_notebook.analysis import rules
from asc_notebook.analysis.roofline.peaks import peaks_of
from asc_notebook.api.profile import Profile
from asc_notebook.cli.options import as_json, print_json, with_profile
from asc_notebook.common.messages import tr
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.overview import heading, notices
from asc_notebook.views.profile import advice_text


@click.command()
@with_profile
@click.option(
    "--all", "show_all", is_flag=True, help=tr("Also print findings under 1% of the step.")
)
@click.option("--peak-tflops", type=float, help=tr("The device's peak rate of operations."))
@click.option("--peak-gb-per-s", type=float, help=tr("The device's peak memory bandwidth."))
@as_json
def advise(
    profile: Profile,
    show_all: bool,
    peak_tflops: float | None,
    peak_gb_per_s: float | None,
    as_json: bool,
) -> None:
    """Say what to change first in the capture at PATH, and how much it can save."""
    try:
        peaks = peaks_of(profile.info, peak_tflops, peak_gb_per_s)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    advice = rules.advise(profile._data, peaks)
    for line in plain_text.notice_lines(notices(profile._data)):
        click.echo(line, err=True)
    if as_json:
        for note in advice_text.unchecked_notes(advice):
            click.echo(note, err=True)
        print_json(advice.to_dict("records"))
    else:
        text = advice_text.advice_text(advice, None if show_all else "--all prints them")
        click.echo(f"{heading(profile._data)}\n\n{text}")
