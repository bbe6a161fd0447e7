"""`asc-notebook critical-path` and `asc-notebook what-if`."""

from typing import Any

import click

from asc_notebook.api.choices import PATH_GROUPINGS
from asc_notebook.cli.capture_options import FOR_LOAD, kind, loading_options
from asc_notebook.cli.failures import usage_errors
from asc_notebook.cli.options import as_json, combined, refuse
from asc_notebook.common.errors import CaptureError, continued, is_of_several_ranks
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import tr

_SELECTORS = {
    "type": tr("Change the kernels of this type."),
    "name": tr("Change the work of this name."),
    "category": tr("Change this kind of work, such as attention."),
    "op": tr("Change this operator or range, with all inside it."),
    "module": tr("Change this module, with its children."),
    "line": tr("Change this line, as train.py:12."),
}
_ALL_RANKS = "all"


@click.command(
    "critical-path", help=tr("Print the chain that sets a step's length in the capture at PATH.")
)
@loading_options
@click.option("--step", type=int, help=tr("The step. By default, that of median length."))
@kind
@click.option("--by", type=click.Choice(PATH_GROUPINGS), help=tr("By default, op and line."))
@click.option("-n", "rows", type=click.IntRange(1), help=tr("Rows to print: 10, or all as JSON."))
@as_json
def critical_path(
    step: int | None, by: str | None, rows: int | None, as_json: bool, **opening: Any
) -> None:
    from asc_notebook.api.replay.critical_path import path_document, path_text
    from asc_notebook.cli.opening import open_profile
    from asc_notebook.cli.output import print_json

    with usage_errors(ValueError):
        path = open_profile(**opening).critical_path(step)
    if as_json:
        print_json(path_document(path, by, rows))
    else:
        click.echo(path_text(path, by, rows or 10))


def _ranks(context: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    """An empty list stands for all of them."""
    if text is None or text == _ALL_RANKS:
        return None if text is None else []
    numbers = [word.strip() for word in text.replace("，", ",").split(",")]
    if not all(number.isdecimal() and len(number) < 10 for number in numbers):
        message = tr("write `all`, or ranks such as 3 or 2,3, not {text!r}")
        raise click.BadParameter(message.format(text=text))
    return [int(number) for number in numbers]


@click.command(
    "what-if",
    help=tr(
        "Predict the step of the capture at PATH if some work were faster, at best. Each condition "
        "takes a name as `top` prints it or a glob, and may be repeated. The work must meet them "
        "all. Without any, all kernels but collectives are changed, or all host work."
    ),
    epilog="\b\nasc-notebook what-if PATH --speedup 2 --category attention",
)
@click.option(
    "--speedup", type=float, required=True, help=tr("How many times as fast. inf removes the work.")
)
@combined([click.option(f"--{key}", multiple=True, help=text) for key, text in _SELECTORS.items()])
@click.option("--host", is_flag=True, help=tr("Change the host's work, and not the device's."))
@click.option(
    "--ranks",
    metavar="N,N|all",
    callback=_ranks,
    help=tr("Replay the whole job under PATH, and change these ranks."),
)
@loading_options
@click.option("--step", type=int, multiple=True, help=tr("Replay this step only. Repeatable."))
@kind
@as_json
def what_if(
    path: str,
    limits: Limits,
    speedup: float,
    host: bool,
    ranks: list[int] | None,
    as_json: bool,
    **options: Any,
) -> None:
    from asc_notebook.api.cluster.loading import load_cluster
    from asc_notebook.api.replay.what_if import what_if_document, what_if_text
    from asc_notebook.cli.opening import open_profile
    from asc_notebook.cli.output import print_json

    work = {key: options.pop(key) or None for key in _SELECTORS}
    with usage_errors(ValueError):
        if ranks is None:
            try:
                profile = open_profile(path, limits, **options)
            except CaptureError as error:
                if not is_of_several_ranks(error):
                    raise
                hint = tr("To replay them together, add --ranks all, or name those to change.")
                raise continued(error, hint) from None
            result = profile.what_if(speedup, host=host, **work)
        else:
            refuse((*FOR_LOAD, "step", "kind"), tr("{flag} does not go with --ranks."))
            job = load_cluster(path, limits=limits)
            result = job.what_if(speedup, ranks=ranks or None, host=host, **work)
    if as_json:
        print_json(what_if_document(result))
    else:
        click.echo(what_if_text(result))
