"""The options of a recording, checked before any code runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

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


class OptionError(ValueError):
    """An option has a value that cannot work."""


@dataclass(frozen=True, kw_only=True)
class RecordOptions:
    device: str = "auto"
    repeat: int | None = None
    skip: int = 0
    steps: int | None = None
    max_ops: int = DEFAULT_MAX_OPS
    level: int = 1
    metrics: str | None = None
    l2_cache: bool = False
    gc: bool = False
    shapes: bool = True
    memory: bool = True
    lines: bool = True
    include: tuple[str, ...] = ()
    graph: bool = False
    save: Path | None = None
    overwrite: bool = False
    keep_raw: Path | None = None

    def __post_init__(self) -> None:
        if not _DEVICE.fullmatch(self.device):
            raise OptionError(
                tr("device must be auto, cpu, npu[:N] or cuda[:N], not {device!r}").format(
                    device=self.device
                )
            )
        for name, least in (("repeat", 1), ("steps", 1), ("skip", 0), ("max_ops", 1)):
            check_count(name, getattr(self, name), least)
        if self.repeat is not None and self.skip >= self.repeat:
            raise OptionError(
                tr("skip ({skip}) would leave none of {repeat} repeats").format(
                    skip=self.skip, repeat=self.repeat
                )
            )
        if self.level not in (0, 1, 2):
            raise OptionError(tr("level must be 0, 1 or 2, not {level!r}").format(level=self.level))
        if self.metrics is not None and self.metric_group not in METRIC_GROUPS:
            raise OptionError(
                tr("metrics must be one of {metric_groups}, not {metrics!r}").format(
                    metric_groups=", ".join(METRIC_GROUPS), metrics=self.metrics
                )
            )
        if self.level == 0 and self.metric_group != "none":
            raise OptionError(tr("metrics need level 1 or 2; level 0 records no hardware counters"))
        package_names(self.include)
        if self.include and not self.lines:
            raise OptionError(tr("include has no effect when lines are not recorded"))

    @property
    def metric_group(self) -> str:
        if self.metrics is None:
            return METRIC_GROUPS[0] if self.level else "none"
        spellings = {group.lower(): group for group in METRIC_GROUPS}
        return spellings.get(str(self.metrics).lower(), self.metrics)

    def described(self, backend: str) -> dict[str, Any]:
        """The options that shaped the capture, for `Profile.info`."""
        options: dict[str, Any] = {"shapes": self.shapes, "memory": self.memory}
        options |= {"lines": self.lines, "modules": self.lines, "graph": self.graph, "gc": self.gc}
        if backend == "npu":
            options |= {"level": int(self.level), "metrics": self.metric_group}
            options |= {"l2_cache": self.l2_cache}
        return options


def check_count(name: str, value: object, least: int) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least
    ):
        raise OptionError(
            tr("{name} must be a whole number of at least {least}, not {value!r}").format(
                name=name, least=least, value=value
            )
        )


def package_names(include: str | Iterable[str]) -> tuple[str, ...]:
    packages = (include,) if isinstance(include, str) else tuple(include)
    for package in packages:
        if not isinstance(package, str) or not _PACKAGE.fullmatch(package):
            raise OptionError(
                tr("include takes a package's import name, not {package!r}").format(package=package)
            )
    return packages
