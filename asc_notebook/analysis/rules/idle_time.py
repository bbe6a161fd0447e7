"""The device's idle time, which the rules share out so that no moment is blamed twice."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.workload import Workload


class IdleTime:
    """`left` is the idle time that no rule has taken yet. Without a device, all time is idle."""

    def __init__(self, work: Workload, most_ns: float) -> None:
        data, steps = work.data, work.steps
        # Whether the capture has device data. If not, nothing says that the device waited.
        self.on_device = bool(steps.device_span_ns.notna().any())
        self.window = _window(work)
        self.busy = TimeSet.of(data.kernels)
        # This corrects the length of `left` by amounts that have no timestamps.
        self._unplaced_ns = 0
        # A step table alone says how long the device idled, but not when.
        self.is_placed = not (self.on_device and steps.device_start_ns.isna().all())
        if not self.is_placed:
            self.left, self._unplaced_ns = TimeSet.nothing(), int(steps.idle_ns.sum())
        else:
            self.left = self.window - self.busy
        # The device lags behind the host, so the window is longer than the steps by that lag.
        self._unplaced_ns -= self.left_ns - round(min(self.left_ns, most_ns))
        self.total_ns = self.left_ns

    @property
    def left_ns(self) -> int:
        return max(self.left.total_ns + self._unplaced_ns, 0)

    def during(self, times: TimeSet) -> int:
        """How much idle time is left within these times."""
        return min((self.left & times).total_ns, self.left_ns)

    def take(self, times: TimeSet) -> int:
        """Claim the idle time within these times, and return its length."""
        before = self.left_ns
        self.left -= times
        return before - self.left_ns

    def take_amount(self, amount_ns: int) -> int:
        """Claim up to so much idle time, for a cause without timestamps, and return the amount."""
        taken = min(amount_ns, self.left_ns)
        self._unplaced_ns -= taken
        return taken


def _window(work: Workload) -> TimeSet:
    """The times at which a measured step was running, on the host or on the device."""
    steps, every_step, kernels = work.steps, work.data.steps, work.data.kernels
    last_kernel_end = (kernels.start_ns + kernels.duration_ns).groupby(kernels.step).max()
    own_span = steps.step.map(last_kernel_end).astype("Int64") - steps.device_start_ns
    # A device span lasts until the next step's first kernel. If that step is not here, neither
    # is the host work that would explain the wait for it.
    is_shorter = (own_span < steps.device_span_ns).fillna(False).astype(bool)
    is_cut = is_shorter & ~np.isin(steps.step + 1, steps.step)
    span_ns = steps.device_span_ns.mask(is_cut, own_span)
    device = pd.DataFrame({"start_ns": steps.device_start_ns, "duration_ns": span_ns})
    unmeasured = every_step[~every_step.step.isin(steps.step)]
    return (TimeSet.of(steps) | TimeSet.of(device)) - TimeSet.of(unmeasured)
