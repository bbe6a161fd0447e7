"""What `run` and `bench` share: their options, laid over those of the `--config` file."""

import functools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from asc_notebook.cli.config import Config, Output, read_config
from asc_notebook.cli.options import as_json, force
from asc_notebook.cli.output import FORMATS, report_path
from asc_notebook.common.errors import CaptureError, RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.record.options import OptionError
from asc_notebook.record.patches.output_capture import redirected
from asc_notebook.record.workloads.models import ARCHITECTURES, DTYPES, ModelWorkload
from asc_notebook.record.workloads.scripts import users_frames

CODE_FAILED = 1
_PLOTS = {
    "graph": "plot_compute_graph",
    "memory": "plot_memory",
    "utilization": "plot_npu_utilization",
}
_OPTIONS = [
    click.option(
        "--model",
        "--models",
        "model",
        metavar="NAME",
        help=tr("{architectures}, or module:factory.").format(
            architectures=", ".join(ARCHITECTURES)
        ),
    ),
    click.option("--batch-size", metavar="N", help=tr("The default is 1.")),
    click.option("--train", is_flag=True, help=tr("Also run backward and the optimizer.")),
    click.option("--seq-len", type=click.IntRange(1), help=tr("Tokens in a sequence: 128.")),
    click.option(
        "--dtype", type=click.Choice(DTYPES), help=tr("Convert the model and its inputs.")
    ),
    click.option("--device", default="auto", help=tr("auto, npu[:N], cuda[:N] or cpu.")),
    click.option(
        "--steps", "--repeat", "steps", type=click.IntRange(1), help=tr("Steps to measure.")
    ),
    click.option(
        "--warmup", "--skip", "warmup", type=click.IntRange(0), help=tr("Steps before them.")
    ),
    click.option("-o", "--output", metavar="PATH", help=tr("The report's file or folder.")),
    click.option(
        "--format", "file_format", type=click.Choice(FORMATS), help=tr("The default is html.")
    ),
    *(
        click.option(
            f"--{flag}/--no-{flag}",
            default=None,
            help=tr("Show the {kind} in an HTML report.").format(kind=kind),
        )
        for kind, key in _PLOTS.items()
        for flag in [key.replace("_", "-")]
    ),
    click.option("--config", metavar="FILE", help=tr("Settings in YAML. Flags win over them.")),
    force,
    as_json,
]


@dataclass(frozen=True)
class RunSettings:
    flags: dict[str, Any]
    config: Config

    @property
    def models(self) -> list[str]:
        return _values("--model", self._chosen("model", self.config.profiling.model))

    @property
    def batch_sizes(self) -> list[int]:
        sizes = _values(
            "--batch-size", self._chosen("batch_size", self.config.profiling.batch_size)
        )
        for size in sizes:
            if not size.isdecimal() or len(size) > 18 or not int(size):
                raise click.UsageError(
                    tr("--batch-size takes positive whole numbers, not {size!r}").format(size=size)
                )
        return [int(size) for size in sizes] or [1]

    @property
    def steps(self) -> int | None:
        return self._chosen("steps", self.config.profiling.num_iterations)

    def warmup(self, default: int) -> int:
        chosen = self._chosen("warmup", self.config.profiling.warmup_iterations)
        return default if chosen is None else chosen

    @property
    def plots(self) -> dict[str, bool]:
        configured = self.config.visualization
        return {kind: self._chosen(key, getattr(configured, key)) for kind, key in _PLOTS.items()}

    def workload(self, model: str) -> ModelWorkload:
        length = self.flags["seq_len"] or ModelWorkload.sequence_length
        return ModelWorkload(model, self.flags["train"], length, self.flags["dtype"])

    def report(self, stem: str, sources: Iterable[str] = ()) -> Path:
        flags = Output(self.flags["file_format"], self.flags["output"])
        return report_path(stem, flags, self.config.output, sources, self.flags["force"])

    def _chosen(self, flag: str, configured: Any) -> Any:
        return configured if self.flags[flag] is None else self.flags[flag]


def with_job(command: Callable[..., int]) -> Callable[..., int]:
    """Add the shared options, and pass a Job in place of all options."""

    @functools.wraps(command)
    def with_flags(**flags: Any) -> int:
        file = flags["config"]
        config = Config() if file is None else read_config(Path(file).expanduser())
        try:
            return command(RunSettings(flags, config))
        except OptionError as error:
            raise click.UsageError(f"{error}.") from None
        except (click.ClickException, CaptureError, RecordingError, BrokenPipeError):
            raise
        except Exception as error:
            if not (frames := users_frames(error)):
                raise
            traceback.print_exception(type(error), error, frames)
            return CODE_FAILED

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_flags)


@contextmanager
def keeping_stdout_clean(wanted: bool) -> Iterator[None]:
    """For JSON: whatever the user's code or its children print goes to standard error."""
    if not wanted:
        yield
        return
    sys.stdout.flush()
    with redirected(1, 2):
        try:
            yield
        finally:
            sys.stdout.flush()


def _values(option: str, given: object) -> list[str]:
    if given is None:
        return []
    parts = given if isinstance(given, list) else str(given).split(",")
    values = [str(part).strip() for part in parts]
    if not all(values):
        raise click.UsageError(
            tr("{option} has an empty value in {given!r}").format(option=option, given=given)
        )
    return list(dict.fromkeys(values))
