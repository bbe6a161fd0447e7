"""Advice for one device, ranked by the time that it can save."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import pandas as pd

from asc_notebook.analysis.profile.time_use import Bound
from asc_notebook.analysis.roofline.peaks import Peaks, peaks_of
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.device import communication, efficiency, fusion, kernel_choice
from asc_notebook.analysis.rules.host import (
    compiling,
    cpu_fallback,
    environment,
    launching,
    pauses,
    python_lines,
    synchronization,
)
from asc_notebook.common.messages import tr
from asc_notebook.tables.findings import FINDINGS, Finding, Outcome, outcome_of, ranked
from asc_notebook.tables.profile_data import ProfileData

Rules = dict[str, Callable[[Case], Iterable[Finding]]]

# Each rule takes idle time from what those before it left, so the most specific come first.
_CAUSES: Rules = {
    "garbage-collection": pauses.garbage_collection,
    "compilation": compiling.compilation,
    "allocation": pauses.allocation,
    "data-loader": pauses.data_loader,
    "cpu-fallback": cpu_fallback.cpu_fallback,
    "environment": environment.environment,
    "host-device-copies": synchronization.host_device_copies,
    "synchronization": synchronization.synchronization,
    "fusion": fusion.fusion,
    "python-code": python_lines.python_code,
}
_ON_LAUNCHES: Rules = {
    "small-kernels": launching.small_kernels,
    "host-bound": launching.host_bound,
}
_ON_COMMUNICATION: Rules = {
    "exposed-communication": communication.exposed_communication,
    "small-packets": communication.small_packets,
}
_ON_KERNELS: Rules = {
    "ai-cpu": kernel_choice.ai_cpu,
    "layout-conversion": kernel_choice.layout_conversion,
    "precision": kernel_choice.precision,
    "slow-kernel": efficiency.slow_kernel,
    "memory-bound": efficiency.memory_bound,
    "low-cache-hit": efficiency.low_cache_hit,
    "block-count": efficiency.block_count,
    "throttling": efficiency.throttling,
}
RULES = _CAUSES | _ON_LAUNCHES | _ON_COMMUNICATION | _ON_KERNELS
# The other rules are held to the idle time as they take it.
_LIMITS = {
    **dict.fromkeys(_ON_COMMUNICATION, Bound.COMMUNICATION),
    **dict.fromkeys(_ON_KERNELS, Bound.COMPUTE),
}


class Diagnosis:
    """Runs each rule once, and only when the verdict or the advice comes to need it."""

    def __init__(self, data: ProfileData, peaks: Peaks | None = None) -> None:
        self.case = Case(data, peaks or peaks_of(data.info, None, None))
        self._outcomes: dict[str, Outcome] = {}
        self._idle_left_ns: dict[str, int] = {}

    def advice(self) -> pd.DataFrame:
        outcomes = {rule: self._outcome(rule) for rule in RULES}
        return ranked(FINDINGS, outcomes, self.case.step_count, self.case.step_ns)

    def main_cause(self) -> str | None:
        """What goes on during most of the device's idle time, or on the CPU most of the step."""
        before_ns = total_ns = self.case.idle.total_ns
        for rule in _CAUSES:
            outcome, left_ns = self._outcome(rule), self._idle_left_ns[rule]
            if 2 * (before_ns - left_ns) > total_ns and not isinstance(outcome, str):
                causes = [finding for finding in outcome if finding.cause]
                return max(causes, key=lambda found: found.saving_ns).cause if causes else None
            if 2 * left_ns <= total_ns:
                break
            before_ns = left_ns
        if self.case.data.on_cpu and 2 * communication.exposed_ns(self.case) > total_ns:
            return tr("collectives exchange data between ranks")
        return None

    def _outcome(self, rule: str) -> Outcome:
        """Callers ask in the order of RULES."""
        if reason := self.case.data.doubt("time"):
            return reason
        if rule not in self._outcomes:
            outcome = outcome_of(RULES[rule], self.case)
            if rule in _LIMITS and not isinstance(outcome, str):
                most_ns = self.case.time_use.limit_ns(_LIMITS[rule])
                outcome = [replace(f, saving_ns=min(f.saving_ns, most_ns)) for f in outcome]
            self._outcomes[rule], self._idle_left_ns[rule] = outcome, self.case.idle.left_ns
        return self._outcomes[rule]


def advise(data: ProfileData, peaks: Peaks) -> pd.DataFrame:
    return Diagnosis(data, peaks).advice()
