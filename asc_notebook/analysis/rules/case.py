"""What every rule is given."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.cpu_fallbacks import fallbacks
from asc_notebook.analysis.profile.time_use import Bound, TimeUse
from asc_notebook.analysis.profile.workload import Mask, Workload
from asc_notebook.analysis.roofline.calls import costed_calls
from asc_notebook.analysis.roofline.peaks import Peaks
from asc_notebook.analysis.rules.fixes.catalog import offered
from asc_notebook.analysis.rules.fixes.setup import Setup, setup_of
from asc_notebook.analysis.rules.idle_time import IdleTime
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns, format_share
from asc_notebook.tables.findings import UncheckedError
from asc_notebook.tables.profile_data import DEVICE_NOUNS, ProfileData
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.schema import STEP_RANGE, Category, as_text

# A cause of idle time that costs less than this share of a step is left to `host-bound`.
_NEGLIGIBLE = 0.002


class Case(Workload):
    def __init__(self, data: ProfileData, peaks: Peaks) -> None:
        super().__init__(data)
        self.peaks = peaks
        self.device = DEVICE_NOUNS[self.backend]
        self.step_count = max(len(self.steps), 1)
        spans = self.steps[["duration_ns", "device_span_ns"]].astype("float64").mean()
        # Where timestamps were lost, the kernels or operators laid end to end stand for the step.
        lost_ns = data.kernels.duration_ns.sum() or data.ops.self_ns.sum()
        self.step_ns = float(spans.max() if spans.notna().any() else lost_ns / self.step_count)
        self.time_use = TimeUse(self)

    @cached_property
    def idle(self) -> IdleTime:
        return IdleTime(self, self.time_use.limit_ns(Bound.HOST))

    @property
    def waiter(self) -> str:
        """Without device data, nothing says that the device waited."""
        return self.device if self.idle.on_device else "step"

    def choose(self, npu: str, other: str, cpu: str | None = None) -> str:
        return {"npu": npu, "cuda": other, "cpu": cpu or other}[self.backend]

    @cached_property
    def setup(self) -> Setup:
        return setup_of(self)

    def fix(self, *purposes: str, first: str = "", last: str = "") -> str:
        """What applies here of the fixes for these purposes, between sentences that always do."""
        return " ".join(filter(None, (first, offered(self.setup, *purposes), last)))

    @cached_property
    def fell_back(self) -> Mask:
        return fallbacks(self)

    def per_step(self, total_ns: float) -> str:
        return format_ns(total_ns / self.step_count)

    def of_step(self, total_ns: float) -> str:
        return format_share(self.share(total_ns))

    def share(self, total_ns: float) -> float:
        return min(total_ns / self.step_count / self.step_ns, 1) if self.step_ns > 0 else 0

    def matters(self, total_ns: float) -> bool:
        return self.share(total_ns) >= _NEGLIGIBLE

    def times(self, count: int, noun: str, verb: str = "") -> str:
        """`57 calls per step`, or with a verb that agrees: `1 call per step takes`."""
        mean = count / self.step_count
        number = f"{mean:,.0f}" if mean >= 10 else f"{mean:.2g}"
        if number == "1":
            return (
                tr("1 {noun} per step {verb}").format(noun=noun, verb=verb and verb + "s").rstrip()
            )
        return (
            tr("{number} {noun}s per step {verb}")
            .format(number=number, noun=noun, verb=verb)
            .rstrip()
        )

    def covered_ns(self, rows: pd.DataFrame) -> int:
        """Rows on several streams may overlap, and such time can be saved only once."""
        untimed = rows.duration_ns[rows.start_ns.isna()]
        return TimeSet.of(rows).total_ns + int(untimed.sum())

    def lacks(self, what: str, option: str) -> UncheckedError:
        return UncheckedError(
            tr("No {what} were recorded: {remedy}.").format(
                what=what, remedy=remedy(option, self.data.info)
            )
        )

    def need_tasks(self) -> pd.DataFrame:
        if len(self.data.type_totals):
            raise UncheckedError(
                tr("The capture has only totals by kernel type: load the capture's whole folder.")
            )
        if self.data.kernels.empty and not self.data.on_cpu:
            raise UncheckedError(
                tr(
                    "No {device} kernels were recorded: record with the {backend} activity, and "
                    "load the capture's whole folder."
                ).format(device=self.device, backend=self.backend.upper())
            )
        return self.tasks

    def need_operators(self) -> None:
        if self.ops.empty:
            raise UncheckedError(
                tr(
                    "No host operators were recorded: record with the CPU activity, and load the "
                    "capture's whole folder."
                )
            )

    @cached_property
    def costed(self) -> pd.DataFrame:
        return costed_calls(self)

    @cached_property
    def _api(self) -> pd.DataFrame:
        events = self.data.events
        return events.loc[
            events.category == Category.API, ["name", "thread", "start_ns", "duration_ns"]
        ]

    @property
    def has_api_calls(self) -> bool:
        return len(self._api) > 0

    def api_calls(self, pattern: str) -> pd.DataFrame:
        """Calls into CANN or CUDA during the measured steps, each with the operator around it."""
        matches = re.compile(pattern).match
        wanted = categoricals.where(self._api.name, lambda name: matches(name.rpartition("@")[2]))
        return self.placed(self._api[wanted])

    def placed(self, events: pd.DataFrame) -> pd.DataFrame:
        events = timed(events)
        events = events[self.idle.window.during(events) > 0]
        thread, (start, end) = events.thread.cat.codes.to_numpy("int64"), bounds(events)
        names = as_text(categoricals.rewrite(events.name, lambda name: name.rpartition("@")[2]))
        op = self.innermost_op(thread, start, end)
        columns = {"start_ns": start, "duration_ns": end - start, "thread": thread, "op": op}
        return pd.DataFrame({"name": names.array, **columns})

    def innermost_op(self, thread: Integers, start: Integers, end: Integers) -> Integers:
        if not len(start):
            return start
        known, nesting = self._nesting
        return np.append(known, -1)[nesting.innermost(thread, start, end)]

    @cached_property
    def _nesting(self) -> tuple[Integers, Nesting]:
        ops = timed(self.ops[["start_ns", "duration_ns"]])
        known = ops.index.to_numpy("int64")
        return known, Nesting(self.op_thread[known], *bounds(ops))

    def on_working_thread(self, thread: Integers) -> Mask:
        """Whether the device may be waiting for that thread, unlike one that prefetches."""
        launchers = self.tasks.op.to_numpy("int64")
        ops = np.flatnonzero(self.named(STEP_RANGE))
        if not self.data.on_cpu:
            ops = np.append(ops, launchers[launchers >= 0])
        return np.isin(thread, self.op_thread[ops]) if len(ops) else np.ones(len(thread), bool)
