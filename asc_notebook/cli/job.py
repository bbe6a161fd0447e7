"""What `run` and `bench` share: their options, laid over those of the `--config` file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from asc_notebook.api.recording import programs
from asc_notebook.cli.config import Config, Output, read_config
from asc_notebook.cli.job_options import PLOTS
from asc_notebook.cli.options import (
    REPORT_SUFFIXES,
    is_typed,
)
from asc_notebook.cli.output import checked_target, report_path
from asc_notebook.common.errors import CaptureError, OptionError, RecordingError
from asc_notebook.common.messages import tr

CODE_FAILED = 1


@dataclass(frozen=True)
class RunSettings:
    """`flags` has every option by name, from the command line or else from the file."""

    flags: dict[str, Any]
    configured_output: Output

    @property
    def models(self) -> list[str]:
        return _values("--model", self.flags["model"])

    @property
    def batch_sizes(self) -> list[int]:
        sizes = _values("--batch-size", self.flags["batch_size"])
        for size in sizes:
            if not size.isdecimal() or len(size) > 18 or not int(size):
                message = tr("--batch-size takes positive whole numbers, not {size!r}")
                raise click.UsageError(message.format(size=size))
        return [int(size) for size in sizes] or [1]

    @property
    def plots(self) -> dict[str, bool]:
        return {plot: self.flags[key] for plot, (key, _) in PLOTS.items()}

    def warmup(self, default: int) -> int:
        return default if self.flags["warmup"] is None else self.flags["warmup"]

    def workload(self, model: str) -> Any:
        flags = self.flags
        with programs.keeping_stdout_clean(flags["as_json"]):
            return programs.find_model(model, flags["train"], flags["seq_len"], flags["dtype"])

    def report(self, stem: str, sources: Iterable[str] = ()) -> Path:
        """Return the report's checked path. `stem` names it where only a folder is given."""
        flags = Output(self.flags["format"], self.flags["output"])
        path = report_path(stem, flags, self.configured_output)
        return checked_target(path, REPORT_SUFFIXES, sources, self.flags["overwrite"])


def run_job(command: Callable[[RunSettings], int], flags: dict[str, Any]) -> int:
    """Give the command one RunSettings in place of all options, and return its exit status."""
    file = flags["config"]
    config = Config() if file is None else read_config(Path(file).expanduser())
    flags |= {name: value for name, value in config.as_flags().items() if not is_typed(name)}
    try:
        return command(RunSettings(flags, config.output))
    except OptionError as error:
        raise click.UsageError(tr("{cause}.").format(cause=error)) from None
    except (click.ClickException, CaptureError, RecordingError, BrokenPipeError):
        raise
    except Exception as error:
        if not programs.print_users_traceback(error):
            raise
        return CODE_FAILED


def _values(flag: str, given: object) -> list[str]:
    """Return the distinct values of a list from the file, or of text with commas."""
    if given is None:
        return []
    parts = given if isinstance(given, list) else str(given).split(",")
    values = [str(part).strip() for part in parts]
    if not all(values):
        message = tr("{flag} has an empty value in {given!r}")
        raise click.UsageError(message.format(flag=flag, given=given))
    return list(dict.fromkeys(values))
