"""Where the steps' time goes. The card's split, its verdict and the advice all start from this."""

import re
from enum import Enum
from functools import cached_property

import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.intervals import TimeSet, covered_ns, device_spans
from asc_notebook.analysis.profile.operation_names import EXCHANGE, is_step
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.common.messages import tr
from asc_notebook.tables.schema import Category

# A device that computes for less than this share is partly bound by something else.
_BOUND_BY_COMPUTE = 2 / 3
_NOTABLY_PARALLEL = 0.05
_multiplies = re.compile("matmul|gmm|ffn", re.IGNORECASE).search


class Use(Enum):
    """What time is used for. Each value is an id and the label on the card."""

    COMPUTE = "compute", tr("Compute")
    # Kernels that exchange data between ranks. The profiler's `steps` table has them as compute.
    EXCHANGE = "exchange", tr("Exchange in kernels")
    COMMUNICATION = "communication", tr("Exposed communication")
    IDLE = "idle", tr("Idle")
    # The device is idle, before a step's first kernel or after its last.
    HOST_ONLY = "host_only", tr("Host only, device idle")
    # The device is still busy with kernels from outside the measured steps.
    EARLIER = "earlier", tr("Earlier work")
    # A CPU profile has only these two.
    IN_OPERATORS = "in_operators", tr("In operators")
    IN_PYTHON = "in_python", tr("Outside operators")

    @property
    def label(self) -> str:
        return self.value[1]


class Bound(Enum):
    """What a step can be waiting for."""

    COMPUTE = (Use.COMPUTE, Use.EARLIER)
    COMMUNICATION = (Use.COMMUNICATION, Use.EXCHANGE)
    HOST = (Use.IDLE, Use.HOST_ONLY)


class TimeUse:
    """The time of all measured steps together, split by what it was used for."""

    def __init__(self, work: Workload) -> None:
        self._work = work

    @cached_property
    def parts(self) -> dict[Use, float]:
        """Nanoseconds by use. Empty where the times are in doubt, or the device's are unknown."""
        if self._work.data.doubt("time"):
            return {}
        parts = self._on_cpu() if self._work.data.on_cpu else self._on_device()
        return parts if sum(parts.values()) > 0 else {}

    @property
    def whole_ns(self) -> float:
        """The steps' time on the host or on the device, whichever is longer."""
        return sum(self.parts.values())

    def total_ns(self, *uses: Use) -> float:
        return sum(self.parts.get(use, 0) for use in uses)

    def share(self, *uses: Use) -> float:
        return self.total_ns(*uses) / self.whole_ns

    def limit_ns(self, bound: Bound) -> float:
        """The most time that advice on this bound can save."""
        is_known = self.parts and not self._work.data.on_cpu
        return self.total_ns(*bound.value) if is_known else float("inf")

    @property
    def bound(self) -> Bound:
        if self.share(*Bound.COMPUTE.value) >= _BOUND_BY_COMPUTE:
            return Bound.COMPUTE
        return max(Bound.HOST, Bound.COMMUNICATION, key=self.limit_ns)

    @property
    def is_partly_bound(self) -> bool:
        """Whether the device still computes for longer than it waits for what bounds it."""
        return self.limit_ns(self.bound) < self.limit_ns(Bound.COMPUTE)

    @cached_property
    def exchanges(self) -> pd.DataFrame:
        """Kernels that exchange data, with `quickest_ns`, `multiplies` and `exchange_ns`."""
        tasks = self._work.tasks
        is_exchange = tasks.operation.isin([EXCHANGE]) & (not self._work.data.on_cpu)
        rows = tasks[is_exchange]
        peers = rows.duration_ns.groupby([rows.type, rows.input_shapes], dropna=False)
        rows = rows.assign(
            quickest_ns=peers.transform("min"),
            multiplies=categoricals.where(rows.type, _multiplies),
        )
        # No transit time is recorded. For a kernel that also multiplies, the quickest call of the
        # same shapes stands for the arithmetic.
        needed_ns = rows.quickest_ns.where(rows.multiplies, 0)
        if len(rows):
            needed_ns = needed_ns.clip(lower=TimeSet.of(tasks[~is_exchange]).during(rows))
        return rows.assign(exchange_ns=rows.duration_ns - needed_ns)

    @cached_property
    def exchange_ns(self) -> int:
        """The time spent exchanging, counted once where several streams overlap."""
        return int(min(self.exchanges.exchange_ns.sum(), covered_ns(self.exchanges)))

    @cached_property
    def operators_ns(self) -> pd.Series:
        """Operators' self time by name. A range's, such as an optimizer's, counts as Python."""
        return self._operators.self_ns.groupby(self._operators.name).sum().astype("float64")

    @cached_property
    def _operators(self) -> pd.DataFrame:
        work, events = self._work, self._work.data.events
        op = forest.positions(events.op[events.category == Category.OP], work.data.ops.index)
        op = op[op >= 0]
        ops = work.ops.iloc[op[~work.is_traced[op]]]
        return ops[ops.step.isin(work.steps.step) & ~is_step(ops.name)]

    @property
    def has_parallel_operators(self) -> bool:
        """Whether threads ran operators side by side, whose times then exceed the time taken."""
        return bool(self._parallel_ns > _NOTABLY_PARALLEL * self.operators_ns.sum())

    @cached_property
    def _parallel_ns(self) -> int:
        """By how much the threads' own times in operators add up to more than the time taken."""
        spans = self._operators[["start_ns", "duration_ns"]]
        thread = self._work.op_thread[
            forest.positions(spans.index.to_series(), self._work.ops.index)
        ]
        if (thread == thread[:1]).all():
            return 0
        return sum(covered_ns(own) for _, own in spans.groupby(thread)) - covered_ns(spans)

    def _summed(self, column: str) -> float:
        """A column's total over the steps, where an unknown value counts as the mean."""
        steps = self._work.steps
        return float(steps[column].astype("float64").mean()) * len(steps)

    def _on_cpu(self) -> dict[Use, float]:
        steps_ns = self._summed("duration_ns")
        busy_ns = min(float(self.operators_ns.sum()) - self._parallel_ns, steps_ns)
        return {Use.IN_OPERATORS: busy_ns, Use.IN_PYTHON: steps_ns - busy_ns}

    def _on_device(self) -> dict[Use, float]:
        compute_ns, idle_ns = self._summed("compute_ns"), self._summed("idle_ns")
        exposed_ns = self._summed("exposed_communication_ns")
        exchange_ns = min(self.exchange_ns, compute_ns)
        # Before a step's first kernel and after its last, the device is idle or still behind.
        rest_ns = max(self._summed("duration_ns") - compute_ns - exposed_ns - idle_ns, 0)
        earlier_ns = min(self._busy_outside_spans_ns(), rest_ns)
        return {
            Use.COMPUTE: compute_ns - exchange_ns,
            Use.EXCHANGE: exchange_ns,
            Use.COMMUNICATION: exposed_ns,
            Use.EARLIER: earlier_ns,
            Use.IDLE: idle_ns,
            Use.HOST_ONLY: rest_ns - earlier_ns,
        }

    def _busy_outside_spans_ns(self) -> int:
        steps, kernels = self._work.steps, self._work.data.kernels
        others = TimeSet.of(kernels[~self._work.measured(kernels)])
        return ((TimeSet.of(steps) - TimeSet.of(device_spans(steps))) & others).total_ns
