"""Advice for one device, ranked by the time that it can save."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.analysis.profile.step_kinds import steps_by_kind
from asc_notebook.analysis.profile.time_use import Bound
from asc_notebook.analysis.roofline.peaks import Peaks, peaks_of
from asc_notebook.analysis.rules.case import Case, Claim
from asc_notebook.analysis.rules.device import communication, efficiency, fusion, kernel_choice
from asc_notebook.analysis.rules.gains import with_gains
from asc_notebook.analysis.rules.host import (
    cpu_fallback,
    environment,
    launching,
    pauses,
    python_lines,
    synchronization,
)
from asc_notebook.analysis.rules.language import kv_cache_copy, slow_layer, tokens, vocabulary_loss
from asc_notebook.common.messages import tr
from asc_notebook.tables.findings import FINDINGS, Finding, Outcome, outcome_of, ranked
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import TEXT
from asc_notebook.tables.structure import UNKNOWN_KIND

_NPU, _DEVICES, _ALL = {"npu"}, {"npu", "cuda"}, {"npu", "cuda", "cpu"}
HOST_BOUND, SMALL_KERNELS = "host-bound", "small-kernels"
# The key in `info["doubts"]`, which files keep, of why the one step is not whole.
UNFINISHED = "unfinished"


class Rule(NamedTuple):
    # Yields the findings, or raises UncheckedError if the capture lacks the data.
    check: Callable[[Case], Iterable[Finding]]
    # The rule is passed over in silence on any other backend.
    backends: set[str]
    # The part of the step that no saving may exceed. A rule without one looks for a cause of idle
    # time, takes its saving from `case.idle`, and may be named in the verdict.
    limit: Bound | None = None


# Each rule takes time from what those before it left, so the most specific come first.
RULES = {
    "garbage-collection": Rule(pauses.garbage_collection, _ALL),
    "compilation": Rule(pauses.compilation, _ALL),
    "allocation": Rule(pauses.allocation, _DEVICES),
    "data-loader": Rule(pauses.data_loader, _ALL),
    "cpu-fallback": Rule(cpu_fallback.cpu_fallback, _NPU),
    "environment": Rule(environment.environment, _NPU),
    "per-token-sync": Rule(tokens.per_token_sync, _ALL),
    "host-device-copies": Rule(synchronization.host_device_copies, _DEVICES),
    "synchronization": Rule(synchronization.synchronization, _DEVICES),
    "vocabulary-loss": Rule(vocabulary_loss.vocabulary_loss, _ALL, Bound.COMPUTE),
    "kv-cache-copy": Rule(kv_cache_copy.kv_cache_copy, _ALL, Bound.COMPUTE),
    "no-kv-cache": Rule(kv_cache_copy.no_kv_cache, _ALL, Bound.COMPUTE),
    "fusion": Rule(fusion.fusion, _ALL),
    "python-code": Rule(python_lines.python_code, _ALL),
    "host-bound-decode": Rule(launching.host_bound_decode, _DEVICES, Bound.HOST),
    SMALL_KERNELS: Rule(launching.small_kernels, _ALL, Bound.HOST),
    HOST_BOUND: Rule(launching.host_bound, _DEVICES, Bound.HOST),
    "exposed-communication": Rule(communication.exposed_communication, _ALL, Bound.COMMUNICATION),
    "small-packets": Rule(communication.small_packets, _DEVICES, Bound.COMMUNICATION),
    "ai-cpu": Rule(kernel_choice.ai_cpu, _NPU, Bound.COMPUTE),
    "layout-conversion": Rule(kernel_choice.layout_conversion, _ALL, Bound.COMPUTE),
    "precision": Rule(kernel_choice.precision, _DEVICES, Bound.COMPUTE),
    "slow-layer": Rule(slow_layer.slow_layer, _ALL, Bound.COMPUTE),
    "slow-kernel": Rule(efficiency.slow_kernel, _ALL, Bound.COMPUTE),
    "memory-bound": Rule(efficiency.memory_bound, _ALL, Bound.COMPUTE),
    "low-cache-hit": Rule(efficiency.low_cache_hit, _NPU, Bound.COMPUTE),
    "block-count": Rule(efficiency.block_count, _NPU, Bound.COMPUTE),
    "throttling": Rule(efficiency.throttling, _NPU, Bound.COMPUTE),
}


class Diagnosis:
    """Runs each rule once, and only when the verdict or the advice comes to need it.

    It is about the steps of one `kind`, by default the main one.
    """

    def __init__(
        self, data: ProfileData, peaks: Peaks | None = None, kind: str | None = None
    ) -> None:
        self.case = Case(data, peaks or peaks_of(data.info, None, None), kind)
        self._outcomes: dict[str, Outcome] = {}
        # The idle time that was still unexplained after each rule.
        self._idle_left_ns: dict[str, int] = {}
        self._claims: dict[str, list[Claim]] = {}

    @cached_property
    def other_kinds(self) -> list["Diagnosis"]:
        case = self.case
        kinds = (kind for kind in steps_by_kind(case.data) if kind != case.kind)
        return [Diagnosis(case.data, case.peaks, kind) for kind in kinds]

    def advice(self) -> pd.DataFrame:
        """The findings of every kind of step, by the time that they save in all its steps."""
        each = [self, *self.other_kinds]
        tables = [diagnosis._own_advice() for diagnosis in each]
        if not self.other_kinds:
            return tables[0]
        counts = np.repeat([one.case.step_count for one in each], [len(t) for t in tables])
        table = FINDINGS.joined(tables)
        order = np.argsort(-table.saving_us.to_numpy() * counts, kind="stable")
        table = table.iloc[order].reset_index(drop=True)
        unchecked = {rule: why for t in tables[::-1] for rule, why in t.attrs["unchecked"].items()}
        replays = {kind: facts for t in tables for kind, facts in t.attrs["replays"].items()}
        table.attrs = {"unchecked": unchecked, "has_several_kinds": True, "replays": replays}
        return table

    def _own_advice(self) -> pd.DataFrame:
        case, reason = self.case, _why_no_advice(self.case.data)
        outcomes = {rule: reason or self._outcome(rule) for rule in RULES}
        outcomes, facts = with_gains(case, outcomes)
        table = ranked(FINDINGS, outcomes, case.step_count, case.step_ns)
        kind = None if case.kind == UNKNOWN_KIND else case.kind
        table.attrs["replays"] = {kind or "": facts}
        table["kind"] = pd.Series(kind, table.index, TEXT)
        return table

    def main_cause(self) -> str | None:
        """A sentence on what fills most of the device's idle time, or on the CPU of the step."""
        before_ns = total_ns = self.case.idle.total_ns
        for rule in takewhile(lambda rule: RULES[rule].limit != Bound.HOST, RULES):
            outcome, left_ns = self._outcome(rule), self._idle_left_ns[rule]
            if 2 * (before_ns - left_ns) > total_ns and not isinstance(outcome, str):
                causes = [finding for finding in outcome if finding.cause]
                return max(causes, key=lambda found: found.saving_ns).cause if causes else None
            if 2 * left_ns <= total_ns:
                break
            before_ns = left_ns
        if self.case.data.on_cpu and 2 * communication.exposed_ns(self.case) > total_ns:
            return tr("Most of the delay comes while collectives exchange data between ranks.")
        return None

    def idle_claims(self) -> list[tuple[str, Claim]]:
        """The idle time that each rule has taken. What none has is the host's."""
        claims = []
        for rule in takewhile(lambda rule: rule != HOST_BOUND, RULES):
            self._outcome(rule)
            claims += [(rule, claim) for claim in self._claims.get(rule, [])]
        return claims

    def _outcome(self, rule: str) -> Outcome:
        """Callers must ask in the order of RULES, since rules take idle time as they run."""
        if reason := self.case.data.doubt("time"):
            return reason
        if rule not in self._outcomes:
            check, backends, limit = RULES[rule]
            self.case.idle.claims = self._claims[rule] = []
            outcome = outcome_of(check, self.case) if self.case.backend in backends else []
            if limit and not isinstance(outcome, str):
                most_ns = self.case.time_use.limit_ns(limit)
                outcome = [replace(f, saving_ns=min(f.saving_ns, most_ns)) for f in outcome]
            if not isinstance(outcome, str):
                self.case.edits += [finding.edit for finding in outcome if finding.edit]
            self._outcomes[rule], self._idle_left_ns[rule] = outcome, self.case.idle.left_ns
        return self._outcomes[rule]


def _why_no_advice(data: ProfileData) -> str | None:
    """Why the profile holds no step to improve, although its times may be right."""
    if reason := data.doubt("time") or data.info.get("doubts", {}).get(UNFINISHED):
        return reason
    # A device's capture from elsewhere may hold only totals or a step table, which rules can use.
    lists_all_work = data.on_cpu or "steps_from" in data.info["options"]
    if lists_all_work and data.kernels.empty and is_step(data.ops["name"]).all():
        return tr("The profile holds no kernels and no operators.")
    return None


def advise(data: ProfileData, peaks: Peaks) -> pd.DataFrame:
    return Diagnosis(data, peaks).advice()
