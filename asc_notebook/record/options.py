"""The options of a recording, each declared once as a field of `RecordOptions`.

The flags and help of `%%npuprof` and `asc-notebook run`, the keys of `--config`, and the checks of
`profile()` all follow from that field. `profile()` also lists each keyword, for type checkers.
"""

# `_option` returns a dataclass field, which ruff cannot see.
# ruff: noqa: RUF009

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from asc_notebook.common.errors import OptionError
from asc_notebook.common.messages import tr

# Enough for a mean and its spread, while a whole epoch would take longer to parse than to run.
DEFAULT_STEPS = 20
# Stopping and reading take about 7.6 kB for each call, so this is about 2 GB.
DEFAULT_MAX_OPS = 250_000
METRIC_GROUPS = (
    "PipeUtilization",
    "ArithmeticUtilization",
    "Memory",
    "MemoryL0",
    "MemoryUB",
    "ResourceConflictRatio",
    "L2Cache",
    "MemoryAccess",
    "none",
)
_DEVICE = re.compile(r"auto|cpu|(npu|cuda)(:\d{1,4})?")
_PACKAGE = re.compile(r"[^\W\d]\w*(\.\w+)*")


class Option(NamedTuple):
    """The declaration of one option.

    Attributes:
        name: The field of `RecordOptions`, and the keyword of `profile()`.
        type: The field's annotation.
        default: The field's default.
        help: What the option does, in whole sentences.
        metavar: What the help calls the value.
        least: The smallest value of a count.
        check: Returns the value to use, or raises OptionError. It is never given None.
        flag_name: Replaces the flag that follows from the name.
        absorbs: Another option, whose flag means the same as this one's on the command line.
        command_help: Replaces `help` on the command line.
        config_key: The key under `profiling` in a `--config` file, if there is one.
    """

    name: str
    type: Any
    default: Any
    help: str
    metavar: str = "N"
    least: int | None = None
    check: Callable[[Any], Any] | None = None
    flag_name: str | None = None
    absorbs: str | None = None
    command_help: str | None = None
    config_key: str | None = None

    @property
    def flag(self) -> str:
        """A switch that is on by default has a flag that turns it off, such as `--no-lines`."""
        prefix = "--no-" if self.default is True else "--"
        return self.flag_name or prefix + self.name.replace("_", "-")


def _option(default: Any, help: str, **details: Any) -> Any:
    """Declare a field. The `details` are the further attributes of `Option`."""
    return field(default=default, metadata={"help": help, **details})


def check_count(name: str, value: object, least: int) -> None:
    is_fit = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
    if value is not None and not is_fit:
        message = tr("{name} must be a whole number of at least {least}, not {value!r}")
        raise OptionError(message.format(name=name, least=least, value=value))


def package_names(include: str | Iterable[str]) -> tuple[str, ...]:
    packages = (include,) if isinstance(include, str) else tuple(include)
    for package in packages:
        if not isinstance(package, str) or not _PACKAGE.fullmatch(package):
            message = tr("include takes a package's import name, not {package!r}")
            raise OptionError(message.format(package=package))
    return packages


def _device_name(device: object) -> str:
    """A `torch.device` stands for its name."""
    if not _DEVICE.fullmatch(name := str(device)):
        message = tr("device must be auto, cpu, npu[:N] or cuda[:N], not {device!r}")
        raise OptionError(message.format(device=name))
    return name


def _level(level: int) -> int:
    if level not in (0, 1, 2):
        raise OptionError(tr("level must be 0, 1 or 2, not {level!r}").format(level=level))
    return int(level)


def _metric_group(metrics: object) -> str:
    """Return the vendor's spelling of a group that may be typed in any case."""
    for group in METRIC_GROUPS:
        if group.lower() == str(metrics).lower():
            return group
    message = tr("metrics must be one of {groups}, not {metrics!r}")
    raise OptionError(message.format(groups=", ".join(METRIC_GROUPS), metrics=metrics))


def _absolute(path: str | Path) -> Path:
    """The recorded code may change the working folder."""
    return Path(path).expanduser().absolute()


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    """Creating one checks every option, so that a wrong one is refused before any code runs."""

    device: str = _option(
        "auto",
        tr(
            "What to measure: auto, npu[:N], cuda[:N] or cpu. auto takes the current NPU, then "
            "CUDA, then the CPU. Your tensors are never moved."
        ),
        metavar="DEVICE",
        check=_device_name,
    )
    repeat: int | None = _option(None, tr("Run the code N times, each as a step."), least=1)
    warmup: int = _option(
        0,
        tr("First run the code N more times, unrecorded."),
        least=0,
        absorbs="skip",
        command_help=tr("Steps to run before the measured ones."),
        config_key="warmup_iterations",
    )
    skip: int = _option(0, tr("Leave the first N steps unrecorded."), least=0)
    steps: int | None = _option(
        None,
        tr(
            "Record N steps at most, while the code runs on. The default is 20, or all repeats or "
            "calls of a model."
        ),
        least=1,
        absorbs="repeat",
        command_help=tr("Steps to measure."),
        config_key="num_iterations",
    )
    max_ops: int = _option(
        DEFAULT_MAX_OPS,
        tr(
            "Stop recording after about N operator calls, while the code runs on. The default is "
            "250000, which takes about 2 GB to read."
        ),
        least=1,
    )
    level: int = _option(
        1,
        tr(
            "NPU only. 0: kernel names and times. 1 (default): also types, shapes, counters and "
            "CANN calls. 2: also runtime calls and AI CPU detail."
        ),
        check=_level,
    )
    metrics: str | None = _option(
        None,
        tr("NPU only. The AI Core counters: {groups}. The first is the default.").format(
            groups=", ".join(METRIC_GROUPS)
        ),
        metavar="GROUP",
        check=_metric_group,
    )
    l2_cache: bool = _option(False, tr("NPU only. Also record each kernel's L2 cache hit rate."))
    gc: bool = _option(False, tr("Also record Python's garbage collections (NPU: 1 ms or more)."))
    shapes: bool = _option(True, tr("Do not record the shapes of operators' inputs."))
    memory: bool = _option(True, tr("Do not record allocations, nor HBM bandwidth on the NPU."))
    lines: bool = _option(
        True,
        tr(
            "Do not record lines and modules. Use it when much of the time is in pure Python, "
            "which line tracing slows."
        ),
    )
    include: tuple[str, ...] = _option(
        (),
        tr("Count this installed package's lines as your own. May be repeated."),
        metavar="PACKAGE",
        check=package_names,
    )
    graph: bool = _option(False, tr("Record the flow of tensors. It inflates host times."))
    save: Path | None = _option(
        None, tr("Also save the profile as a .npuprof file."), metavar="PATH", check=_absolute
    )
    overwrite: bool = _option(False, tr("Replace a file that no rerun wrote."), flag_name="--force")
    keep_raw: Path | None = _option(
        None, tr("Keep the profiler's own files inside DIR."), metavar="DIR", check=_absolute
    )

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            value = getattr(self, name)
            if option.least is not None:
                check_count(name, value, option.least)
            if option.check and value is not None:
                object.__setattr__(self, name, option.check(value))
        if self.repeat is not None and self.skip >= self.repeat:
            message = tr("skip ({skip}) would leave none of {repeat} repeats")
            raise OptionError(message.format(skip=self.skip, repeat=self.repeat))
        if self.level == 0 and self.metric_group != "none":
            raise OptionError(tr("metrics need level 1 or 2; level 0 records no hardware counters"))
        if self.include and not self.lines:
            raise OptionError(tr("include has no effect when lines are not recorded"))

    @property
    def metric_group(self) -> str:
        return self.metrics or (METRIC_GROUPS[0] if self.level else "none")

    def described(self, backend: str) -> dict[str, Any]:
        """Return the options that shaped the capture, for `Profile.info`."""
        options: dict[str, Any] = {"shapes": self.shapes, "memory": self.memory}
        options |= {"lines": self.lines, "modules": self.lines, "graph": self.graph, "gc": self.gc}
        if backend == "npu":
            options.update(level=self.level, metrics=self.metric_group, l2_cache=self.l2_cache)
        return options


OPTIONS = {
    declared.name: Option(declared.name, declared.type, declared.default, **declared.metadata)
    for declared in fields(RecordOptions)
}
