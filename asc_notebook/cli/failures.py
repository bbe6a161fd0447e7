"""The message and exit status of a command that fails.

Python and Click end most failures with status 1, which CI would take for a regression.
"""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from asc_notebook.common.errors import CaptureError, RecordingError
from asc_notebook.common.help_text import translated
from asc_notebook.common.messages import prose, tr

CANNOT_PROCEED = 2
OUR_FAULT = 3
INTERRUPTED = 130


class ReportingGroup(click.Group):
    """Reports a failure before Click sees it, since Click hides a closed pipe behind status 1."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _reported():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reported():
            return super().invoke(ctx)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError) as error:
        raise click.exceptions.Exit(report(error)) from None


@contextmanager
def usage_errors(*kinds: type[Exception]) -> Iterator[None]:
    """Report these errors as the user's mistake: one message, and status 2."""
    try:
        yield
    except kinds as error:
        raise click.UsageError(str(error)) from None


def report(error: Exception) -> int:
    """Say what went wrong, and return the exit status."""
    if isinstance(error, click.Abort):
        return INTERRUPTED
    explanation = _explanation(error)
    unexpected = tr(
        "The command stopped at an unexpected {type}, so it has no result. Please report this with "
        "the traceback above."
    )
    message = explanation or unexpected.format(type=type(error).__name__)
    # Click raises the whole help as an error where no subcommand is given.
    is_help = isinstance(error, getattr(click.exceptions, "NoArgsIsHelpError", ()))
    # Standard error may lie on the same full disk, and the status must get through.
    with suppress(OSError):
        if not explanation:
            traceback.print_exception(error)
        click.echo(message if is_help else f"asc-notebook: {message}", err=True)
    _drop_unwritable_output()
    return CANNOT_PROCEED if explanation else OUR_FAULT


def _explanation(error: Exception) -> str | None:
    """Return the message for a failure that is not our fault, else None."""
    if isinstance(error, click.MissingParameter) and error.ctx:
        return prose(translated(error.format_message()), _right_form(error.ctx))
    if isinstance(error, click.ClickException):
        return translated(error.format_message())
    if isinstance(error, CaptureError | RecordingError):
        return str(error)
    if isinstance(error, MemoryError):
        return tr("The command ran out of memory. Give it more, or use a shorter capture.")
    if isinstance(error, BrokenPipeError):
        return tr("The output is incomplete, since the program reading it closed the pipe.")
    if isinstance(error, OSError):
        subject = error.filename or tr("The output or a temporary file")
        message = tr("{file} cannot be used, so the result is incomplete: {cause}.")
        return message.format(file=subject, cause=error.strerror or error)
    return None


def _right_form(context: click.Context) -> str:
    """Return the first example of the command's help, or else its usage."""
    if examples := (context.command.epilog or "").strip("\b\n"):
        return tr("For example: {command}").format(command=examples.splitlines()[0])
    words = [context.command_path, *context.command.collect_usage_pieces(context)]
    return tr("The form is: {command}").format(command=" ".join(words))


def _drop_unwritable_output() -> None:
    """Python would flush such output again at exit, and replace our status with its own."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
