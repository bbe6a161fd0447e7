"""Options that several commands share."""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import msgspec

from asc_notebook.api.loading import load
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import tr
from asc_notebook.common.plain_values import plain_value

_LIMIT_NAMES = [limit.name for limit in fields(Limits)]


def _device_number(text: str) -> int:
    """`npu:1` is how a device is named for recording, so it is taken here too."""
    if not (found := re.fullmatch(r"(?:npu:|cuda:)?(\d{1,9})", text)):
        raise click.BadParameter(
            tr("write the device's number, such as 0 or npu:0, not {text!r}").format(text=text)
        )
    return int(found[1])


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
rank = click.option("--rank", type=click.IntRange(0), help=tr("Rank to open, of several."))
device = click.option(
    "--device", type=_device_number, metavar="N", help=tr("Device to open, of several.")
)
include = click.option(
    "--include", multiple=True, metavar="PACKAGE", help=tr("Count its lines as yours.")
)
limit = click.option(
    "--limit",
    multiple=True,
    metavar="NAME=N",
    help=tr("Set {limit_names}.").format(limit_names=" or ".join(_LIMIT_NAMES)),
)
redact = click.option(
    "--redact", is_flag=True, help=tr("Remove home folders, user and host names and source text.")
)
force = click.option("--force", is_flag=True, help=tr("Replace a file that no rerun wrote."))


def outputs(suffixes: Iterable[str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    text = tr("Also write {suffixes}. May be repeated.").format(suffixes=", ".join(suffixes))
    return click.option("-o", "--output", "outputs", multiple=True, type=Path, help=text)


def with_profile(command: Callable[..., None]) -> Callable[..., None]:
    """Add the path and the options that open a capture, and pass the Profile instead."""

    @click.argument("path")
    @rank
    @device
    @include
    @click.option(
        "--step", type=int, multiple=True, help=tr("Keep this step only. May be repeated.")
    )
    @limit
    @functools.wraps(command)
    def opened(
        path: str,
        rank: int | None,
        device: int | None,
        include: tuple[str, ...],
        step: tuple[int, ...],
        limit: tuple[str, ...],
        **options: Any,
    ) -> None:
        try:
            profile = load(
                path, rank=rank, device=device, include=include, limits=parse_limits(limit)
            )
            profile = profile.select(step=step) if step else profile
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        command(profile, **options)

    return opened


def print_json(document: object) -> None:
    """Unknown values become null."""
    click.echo(msgspec.json.format(msgspec.json.encode(document, enc_hook=plain_value)))


def parse_limits(settings: tuple[str, ...]) -> Limits:
    values = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        if name not in _LIMIT_NAMES or not value.isdecimal() or not int(value):
            raise click.UsageError(
                tr(
                    "--limit takes NAME=N with a positive N and one of {limit_names}, not "
                    "{setting!r}."
                ).format(limit_names=", ".join(_LIMIT_NAMES), setting=setting)
                + tr(" For fewer rows, use -n.") * setting.isdecimal()
            )
        values[name] = int(value)
    return Limits(**values)
