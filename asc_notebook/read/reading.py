"""What every reader is given: the limits, the device asked for, and somewhere to report."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from asc_notebook.common.errors import CaptureError, RefusalError, WrongDeviceError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import printable, tr
from asc_notebook.common.units import listed
from asc_notebook.tables.problems import Problems

TableReader = Callable[[Path, "Reading"], pd.DataFrame]


@dataclass
class Reading:
    """The state that the readers of one run share.

    device: the device asked for, or else the one that the first reader chose.
    advance: moves the progress bar on by so many bytes.
    failures: why each file that was left out could not be used.
    cut_files: the files that visibly break off.
    """

    limits: Limits = field(default_factory=Limits)
    device: int | None = None
    problems: Problems = field(default_factory=Problems)
    advance: Callable[[int], object] = lambda byte_count: None
    failures: list[CaptureError] = field(default_factory=list)
    cut_files: set[Path] = field(default_factory=set)
    _working_devices: set[int] = field(default_factory=set)

    @contextmanager
    def dispensable(self, file: Path) -> Iterator[None]:
        """Let the rest of the capture load when this file is unusable."""
        try:
            yield
        except RefusalError:
            raise
        except CaptureError as error:
            self.failures.append(error)
            cause = str(error).replace(printable(file), file.name)
            self.problems.warning(tr("Left out: {cause}").format(cause=cause), file)

    def joined(self, files: list[Path], read: TableReader) -> pd.DataFrame | None:
        """Read the slices of one table, and join the usable ones. Return None if none is."""
        parts = []
        for file in files:
            with self.dispensable(file):
                parts.append(read(file, self))
        return pd.concat(parts, ignore_index=True) if len(parts) > 1 else next(iter(parts), None)

    def choose_device(self, task_counts: "pd.Series | Counter[int]", file: Path) -> int | None:
        """Settle on one device for the whole capture: the one asked for, else the busiest.

        `task_counts` has the number of tasks that `file` holds for each device.
        """
        devices = sorted(map(int, task_counts.keys()))
        self._working_devices.update(devices)
        if self.device is None and devices:
            self.device = max(devices, key=task_counts.__getitem__)
            if len(devices) > 1:
                message = tr(
                    "The capture holds devices {devices}. This is device {device}, which ran the "
                    "most tasks; pick another with device=N."
                )
                self.problems.warning(message.format(devices=listed(devices), device=self.device))
        elif devices and self.device not in devices:
            raise no_such_device(file, self.device, devices)
        return self.device

    def is_foreign(self, devices: pd.Series, allocators: pd.Series | None = None) -> pd.Series:
        """Return which rows belong to another device. `allocators` says who wrote each row.

        An allocator numbers only the visible devices, or goes by rank, while CANN numbers them all.
        Both count upwards. So if an allocator names as many devices as ran tasks, its first is the
        first of those, and so on.
        """
        is_foreign = ((devices != self.device) & (devices >= 0)).fillna(False).astype(bool)
        if allocators is None or self.device not in self._working_devices or not is_foreign.any():
            return is_foreign
        named = devices.where(devices >= 0).astype("float64").groupby(allocators, dropna=False)
        is_in_order = named.transform("nunique") == len(self._working_devices)
        place = sorted(self._working_devices).index(self.device) + 1
        return is_foreign.mask(is_in_order, named.rank(method="dense").fillna(place) != place)


def no_such_device(path: Path, device: int | None, devices: list[int]) -> WrongDeviceError:
    message = tr("{path} has nothing for device {device}. It holds: {devices}.")
    return WrongDeviceError(message.format(path=path, device=device, devices=listed(devices)))
