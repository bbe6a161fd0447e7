"""Where a command's result goes: to the terminal, or to a file that is checked first."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from asc_notebook.cli.config import Output
from asc_notebook.common.messages import tr
from asc_notebook.export.targets import check_target, suffix_of
from asc_notebook.views.core.overview import Notice, Overview, TextTable
from asc_notebook.views.core.plain_text import overview_text, table_text


def print_report(
    heading: str, verdict: str, notices: list[Notice], tables: Sequence[TextTable]
) -> None:
    first, *others = tables
    top = overview_text(Overview(heading, verdict, notices, [], [], first))
    click.echo("\n\n".join([top, *map(table_text, others)]))


FORMATS = ("html", "json", "csv")
_SUFFIXES = [f".{name}" for name in FORMATS]


def report_path(
    stem: str, flags: Output, configured: Output, sources: Iterable[str], force: bool
) -> Path:
    """A path without a suffix is a folder. A name that we choose is never that of an old report."""
    text = flags.path or configured.path or "."
    path = Path(text).expanduser().absolute()
    chosen = flags.format or configured.format or "html"
    if path.is_dir() or not path.suffix or text.endswith(os.sep):
        stem = re.sub(r"[^\w.-]+", "-", stem)
        numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        names = (path / f"{stem}{number}.{chosen}" for number in numbers)
        path = next(name for name in names if not os.path.lexists(name))
    elif path.suffix.lower() in _SUFFIXES and path.suffix.lower() != f".{chosen}":
        if flags.format and not flags.path:
            path = path.with_suffix(f".{chosen}")
        elif flags.format or (configured.format and not flags.path):
            raise click.UsageError(
                tr("The format is {chosen}, but the path {text} says otherwise.").format(
                    chosen=chosen, text=text
                )
            )
    return checked_target(path, _SUFFIXES, sources, force)


def checked_target(
    path: Path, suffixes: Iterable[str], sources: Iterable[str], force: bool = False
) -> Path:
    path = path.expanduser()
    try:
        suffix_of(path, suffixes)
        path.parent.mkdir(parents=True, exist_ok=True)
        check_target(path, [Path(source).expanduser() for source in sources], force)
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    return path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.UsageError(
            tr("{path} cannot be written: {strerror}").format(
                path=path, strerror=error.strerror or error
            )
        ) from None
    click.echo(f"Wrote {path}", err=True)
