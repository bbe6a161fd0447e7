"""Options that several commands share."""

import functools
import re
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from asc_notebook.api.choices import REPORT_FORMATS
from asc_notebook.api.recording.options import command_flags, value_type
from asc_notebook.common.errors import OptionError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import prose, tr

REPORT_SUFFIXES = [f".{name}" for name in REPORT_FORMATS]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_LIMIT_NAMES = [limit.name for limit in fields(Limits)]


def recording_flags(*names: str) -> Decorator:
    """Add the flags of these recording options, as `record/options.py` declares them."""
    return combined([_recording_flag(name) for name in names])


def _recording_flag(name: str) -> Decorator:
    flags, option = command_flags(name)
    add = functools.partial(click.option, *flags, name, help=option.command_help or option.help)
    if option.type is bool:
        return add(is_flag=True, callback=lambda context, flag, given: given != option.default)
    kind = int if value_type(option) is int else str
    return add(
        type=kind if option.least is None else click.IntRange(option.least),
        metavar=option.metavar,
        multiple=option.default == (),
        # A count stays None until it is given, since its default depends on what is run.
        default=option.default if option.type is str else None,
    )


def combined(options: list[Decorator]) -> Decorator:
    """Return one decorator that adds these options in order."""
    return lambda command: functools.reduce(lambda inner, add: add(inner), options[::-1], command)


def _device_number(text: str) -> int:
    """`npu:1` is how a device is named for recording, so it is taken here too."""
    if not (found := re.fullmatch(r"(?:npu:|cuda:)?(\d{1,9})", text)):
        message = tr("write the device's number, such as 0 or npu:0, not {text!r}")
        raise click.BadParameter(message.format(text=text))
    return int(found[1])


def _limits(context: click.Context, option: click.Parameter, settings: Iterable[str]) -> Limits:
    values = {}
    for setting in settings:
        name, _, value = setting.partition("=")
        if name not in _LIMIT_NAMES or not value.isdecimal() or not int(value):
            fault = tr("--limit takes NAME=N with a positive N and one of {names}, not {text!r}.")
            fault = fault.format(names=", ".join(_LIMIT_NAMES), text=setting)
            hint = tr("For fewer rows, use -n.") if setting.isdecimal() else None
            raise click.UsageError(prose(fault, hint))
        values[name] = int(value)
    return Limits(**values)


as_json = click.option("--json", "as_json", is_flag=True, help=tr("Print JSON."))
rank = click.option("--rank", type=click.IntRange(0), help=tr("Rank to open, of several."))
device = click.option(
    "--device", type=_device_number, metavar="N", help=tr("Device to open, of several.")
)
limit = click.option(
    "--limit",
    "limits",
    multiple=True,
    callback=_limits,
    metavar="NAME=N",
    help=tr("Set one of {names}.").format(names=", ".join(_LIMIT_NAMES)),
)
step_at = click.option(
    "--step-at",
    metavar="NAME",
    callback=lambda context, flag, name: False if str(name).lower() == "false" else name,
    help=tr("End a step after each kernel or range that matches this glob. `false`: one step."),
)
redact = click.option(
    "--redact", is_flag=True, help=tr("Remove home folders, user and host names and source text.")
)
force = recording_flags("overwrite")


def outputs(suffixes: Iterable[str]) -> Decorator:
    text = tr("Also write {suffixes}. May be repeated.").format(suffixes=", ".join(suffixes))
    return click.option("-o", "--output", "outputs", multiple=True, type=Path, help=text)


def is_typed(name: str) -> bool:
    """Say whether the running command was given this option on its command line."""
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def unused_flags(apart_from: Collection[str]) -> list[str]:
    """Return every spelling of the running command's options that were not typed."""
    return [
        flag
        for option in click.get_current_context().command.params
        if option.name and option.name not in apart_from and not is_typed(option.name)
        for flag in (*option.opts, *option.secondary_opts)
    ]


def refuse(names: Collection[str], message: str) -> None:
    """Refuse the first of these options that was typed. The message takes its `flag`."""
    words = {word.partition("=")[0] for word in sys.argv}
    for option in click.get_current_context().command.params:
        if option.name in names and is_typed(option.name):
            # Click does not say which of an option's spellings was used.
            typed = (flag for flag in (*option.opts, *option.secondary_opts) if flag in words)
            raise OptionError(message.format(flag=next(typed, option.opts[0])))
