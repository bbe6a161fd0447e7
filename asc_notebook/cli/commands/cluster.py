"""`asc-notebook cluster`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from asc_notebook.api.cluster.loading import load_cluster
from asc_notebook.api.exporting import redacted_content
from asc_notebook.cli.options import (
    as_json,
    force,
    limit,
    outputs,
    parse_limits,
    print_json,
    redact,
)
from asc_notebook.cli.output import checked_target, writing
from asc_notebook.common.messages import tr
from asc_notebook.common.plain_values import plain_value
from asc_notebook.views.cluster import text
from asc_notebook.views.core import plain_text
from asc_notebook.views.core.overview import TextTable
from asc_notebook.views.profile import advice_text

_CONNECT_S = 10
_SUFFIXES = (".html", ".json", ".csv")


@click.command()
@click.argument("path")
@click.option("--scheduler", metavar="ADDRESS", help=tr("Read the ranks on this dask cluster."))
@limit
@outputs(_SUFFIXES)
@redact
@force
@as_json
def cluster(
    path: str,
    scheduler: str | None,
    limit: tuple[str, ...],
    outputs: tuple[Path, ...],
    redact: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Compare the ranks whose captures are under PATH."""
    limits = parse_limits(limit)
    targets = [checked_target(target, _SUFFIXES, [path], force) for target in outputs]
    with _executor(scheduler) as executor:
        job = load_cluster(path, executor, limits=limits)
    for target in targets:
        with writing(target):
            job.export(target, redact=redact, overwrite=force)

    def shareable(content: Any) -> Any:
        plain = msgspec.to_builtins(content, enc_hook=plain_value)
        return redacted_content(plain, job._paths(), None) if redact else plain

    if as_json:
        print_json(shareable(job._document()))
        return
    data = job._data
    tables = (
        text.ranks_table(data),
        text.collectives_table(data),
        text.links_table(data),
    )
    lines = [*plain_text.notice_lines(text.notices(data)), text.heading(data)]
    blocks = ["\n".join(lines), advice_text.advice_text(job.advice(), None)]
    # The cells are redacted before they are laid out, so that the columns still line up.
    blocks, cells = shareable([blocks, tables])
    shown = msgspec.convert(cells, list[TextTable])
    click.echo("\n\n".join([*blocks, *map(plain_text.table_text, shown)]))


@contextmanager
def _executor(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise click.UsageError(
            tr('--scheduler needs dask: pip install "dask[distributed]"')
        ) from None
    try:
        # An empty address would start a cluster of dask's own.
        if not scheduler.strip():
            raise ValueError(tr("the address is empty"))
        # A client that fails on the address itself hangs, and then prints a traceback.
        resolve_address(scheduler)
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise click.UsageError(
            tr(
                "No dask scheduler answers at {scheduler!r} ({error}). Give the address that `dask "
                "scheduler` prints, such as tcp://HOST:8786."
            ).format(scheduler=scheduler, error=error)
        ) from None
    with client:
        if not client.nthreads():
            click.echo(tr("The scheduler has no workers yet; waiting for one."), err=True)
        yield client.get_executor(pure=False)
