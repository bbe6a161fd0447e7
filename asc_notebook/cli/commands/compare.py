"""`asc-notebook compare`, the regression gate."""

import re
from pathlib import Path
from typing import Any

import click

from asc_notebook.api.choices import COMPARE_GROUPINGS, COMPARE_ROWS
from asc_notebook.cli.options import (
    REPORT_SUFFIXES,
    as_json,
    device,
    force,
    limit,
    outputs,
    rank,
    step_at,
)
from asc_notebook.common.messages import tr

REGRESSION = 1
_SUFFIXES = (*REPORT_SUFFIXES, ".md")
_THRESHOLD = re.compile(r"\+?(\d{1,6}(?:\.\d*)?|\.\d+) ?(%?)")
_HELP = tr(
    "Say whether a step got slower, and why.\n\nEach side is a capture, a .npuprof file or an "
    "exported .json summary. Or both are jobs: a folder or archive of several ranks, or a "
    "cluster's .json file. The exit status is 1 whenever the mean step is slower by more than "
    "the threshold, however uncertain that is, and for nothing else. Prefill and decode steps are "
    "each held to it. The status is 2 if a side is unusable, if its figures cannot be trusted, or "
    "if it lacks ranks that the other has.\n\nWith --kernel, a call of those kernels is judged in "
    "place of the step. Two folders of msprof op are judged by their launches. With --memory, the "
    "peak of two captures or .npuprof files is judged."
)


def _share(context: click.Context, option: click.Parameter, text: str) -> float:
    found = _THRESHOLD.fullmatch(text.strip())
    # A bare 5 taken as 500% would let everything pass.
    if not found or (not found[2] and float(found[1]) >= 1):
        message = tr("write a share such as 5% or 0.05, not {text!r}")
        raise click.BadParameter(message.format(text=text))
    return round(float(found[1]) / (100 if found[2] else 1), 12)


@click.command(help=_HELP, epilog="\b\nasc-notebook compare --baseline A --current B")
@click.option("--baseline", required=True, metavar="PATH", help=tr("The run before the change."))
@click.option("--current", required=True, metavar="PATH", help=tr("The run after the change."))
@click.option(
    "--threshold",
    default="5%",
    callback=_share,
    metavar="SHARE",
    show_default=True,
    help=tr("How much slower a step may get."),
)
@click.option(
    "--kernel",
    metavar="GLOB",
    help=tr("Judge the kernels of this name or type by their own calls, or pick one of msprof op."),
)
@click.option("--memory", is_flag=True, help=tr("Judge the peak of memory in place of the step."))
@rank
@device
@limit
@step_at
@click.option("-n", "rows", type=click.IntRange(1), default=COMPARE_ROWS, help=tr("Rows to rank."))
@click.option(
    "--by",
    type=click.Choice(COMPARE_GROUPINGS),
    multiple=True,
    help=tr("Print this ranking in place of the usual ones. May be repeated."),
)
@outputs(_SUFFIXES)
@force
@click.option("--markdown", "as_markdown", is_flag=True, help=tr("Print Markdown."))
@as_json
def compare(
    outputs: tuple[Path, ...], overwrite: bool, as_markdown: bool, as_json: bool, **options: Any
) -> int:
    from asc_notebook.api.compare.gate import Gate
    from asc_notebook.cli.output import checked_target, print_json, writing

    if as_json and as_markdown:
        raise click.UsageError(tr("Choose --json or --markdown; -o writes the other to a file."))
    sides = options["baseline"], options["current"]
    targets = [checked_target(path, _SUFFIXES, sides, overwrite) for path in outputs]
    gate = Gate(**options)
    if as_json:
        print_json(gate.document)
    elif as_markdown:
        click.echo(gate.markdown, nl=False)
    else:
        click.echo(gate.text)
    for target in targets:
        with writing(target):
            gate.write(target, overwrite)
    return REGRESSION if gate.failed else 0
