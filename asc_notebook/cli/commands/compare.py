"""`asc-notebook compare`, the regression gate."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from asc_notebook.analysis.compare.comparison import ComparisonData, compared
from asc_notebook.analysis.compare.significance import MIN_EFFECT
from asc_notebook.api.compare.comparison import Comparison, digest_of, run_names
from asc_notebook.cli.options import (
    as_json,
    device,
    force,
    limit,
    outputs,
    parse_limits,
    print_json,
    rank,
)
from asc_notebook.cli.output import checked_target, print_report, writing
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.digest import Digest
from asc_notebook.views.compare import comparison as words
from asc_notebook.views.core.markdown import markdown
from asc_notebook.views.core.wording import notices_of

REGRESSION = 1
_SUFFIXES = (".html", ".json", ".csv", ".md")
_THRESHOLD = re.compile(r"\+?(\d{1,6}(?:\.\d*)?|\.\d+) ?(%?)")


def _share(context: click.Context, option: click.Parameter, text: str) -> float:
    found = _THRESHOLD.fullmatch(text.strip())
    # A bare 5 taken as 500% would let everything pass.
    if not found or (not found[2] and float(found[1]) >= 1):
        raise click.BadParameter(
            tr("write a share such as 5% or 0.05, not {text!r}").format(text=text)
        )
    return round(float(found[1]) / (100 if found[2] else 1), 12)


@click.command()
@click.option("--baseline", required=True, metavar="PATH", help=tr("The run before the change."))
@click.option("--current", required=True, metavar="PATH", help=tr("The run after it."))
@click.option(
    "--threshold",
    default="5%",
    callback=_share,
    metavar="SHARE",
    show_default=True,
    help=tr("How much slower a step may get."),
)
@rank
@device
@limit
@click.option(
    "-n", "rows", type=click.IntRange(1), default=words.ROWS, help=tr("Rows in a ranking.")
)
@outputs(_SUFFIXES)
@force
@click.option("--markdown", "as_markdown", is_flag=True, help=tr("Print Markdown."))
@as_json
def compare(
    baseline: str,
    current: str,
    threshold: float,
    rank: int | None,
    device: int | None,
    limit: tuple[str, ...],
    rows: int,
    outputs: tuple[Path, ...],
    force: bool,
    as_markdown: bool,
    as_json: bool,
) -> int:
    """Say whether a step got slower, and why.

    Each side is a capture, a .npuprof file or an exported .json summary. The exit status is 1
    whenever the mean step is slower by more than the threshold, however uncertain that is, and for
    nothing else. It is 2 if a side is unusable or its figures cannot be trusted.
    """
    if as_json and as_markdown:
        raise click.UsageError(tr("Choose --json or --markdown; -o writes the other to a file."))
    targets = [checked_target(path, _SUFFIXES, [baseline, current], force) for path in outputs]
    opened = partial(digest_of, rank=rank, device=device, limits=parse_limits(limit))
    sides = _side("--baseline", baseline, opened), _side("--current", current, opened)
    data = compared(*sides, min(threshold, MIN_EFFECT), run_names(baseline, current, {}))
    if len(errors := data.problems.message[data.problems.severity == "error"]):
        raise CaptureError(" ".join(errors))
    result = Comparison(data)
    failed = result.change > threshold
    outcome = _outcome(data, threshold, failed)
    heading, sentence = words.heading(data), words.sentence(data)
    notices, tables = notices_of(data.problems), words.tables(data, rows)
    page = markdown(heading, [outcome, sentence], notices, tables)
    document: dict[str, Any] = result._document() | {"threshold": threshold, "passed": not failed}
    if as_json:
        print_json(document)
    elif as_markdown:
        click.echo(page, nl=False)
    else:
        print_report(heading, sentence, notices, tables)
        click.echo(f"\n{outcome}")
    for target in targets:
        with writing(target):
            if target.suffix.lower() == ".md":
                with replacing(target) as file:
                    file.write(page.encode())
            else:
                result._write(target, False, document, force)
    return REGRESSION if failed else 0


def _outcome(data: ComparisonData, threshold: float, failed: bool) -> str:
    work = tr("the runs do different work, and ") * bool(data.work_differences)
    return tr(
        "{value}: {work}the change of {signed} is {value2} the threshold of +{threshold:g}%."
    ).format(
        value="FAILED" if failed else "Passed",
        work=work,
        signed=words.signed(data.judgement.change),
        value2="past" if failed else "within",
        threshold=threshold * 100,
    )


def _side(option: str, path: str, opened: Callable[[str], Digest]) -> Digest:
    # An unset variable in a CI script must not stand for the current folder.
    if not path.strip():
        raise click.UsageError(tr("{option} is empty.").format(option=option))
    try:
        return opened(path)
    except CaptureError as error:
        raise CaptureError(f"{option}: {error}") from None
