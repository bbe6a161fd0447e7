"""Where a step's time went: as parts of a whole, and in one sentence."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from asc_notebook.analysis.profile.summary import mean_us
from asc_notebook.analysis.profile.time_use import Bound, Use
from asc_notebook.analysis.profile.top import top
from asc_notebook.analysis.rules import Diagnosis
from asc_notebook.analysis.rules.case import Case
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_ns, format_share, format_us
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import STEP_RANGE

OUTSIDE = Use.HOST_ONLY.value
# Rounding, and the jitter between the host's steps and the device's, are not worth a part.
_SMALLEST_REMAINDER = 0.01
# The sentence names every use of this share, so that no large finding comes as a surprise.
_WORTH_NAMING = 0.1
_CLAUSES = {
    (Use.COMMUNICATION,): tr("spends {} in collectives that no compute hides"),
    (Use.EXCHANGE,): tr("spends {} in kernels that exchange data between ranks"),
    Bound.HOST.value: tr("is idle for {}"),
    (Use.EARLIER,): tr("spends {} on work that was launched earlier"),
    (Use.COMPUTE,): "computes for {}",
}


class Part(NamedTuple):
    use: Use
    label: str
    mean_us: float
    share: float


def time_split(diagnosis: Diagnosis) -> list[Part]:
    """Parts of the mean step."""
    case = diagnosis.case
    use = case.time_use
    least = dict.fromkeys((Use.HOST_ONLY, Use.EARLIER), _SMALLEST_REMAINDER)
    return [
        Part(part, part.label, total_ns / case.step_count / 1000, use.share(part))
        for part, total_ns in use.parts.items()
        if use.share(part) > least.get(part, 0)
    ]


def verdict(data: ProfileData) -> str:
    return sentence(Diagnosis(data))


def sentence(diagnosis: Diagnosis) -> str:
    case, data = diagnosis.case, diagnosis.case.data
    if reason := data.doubt("time"):
        return tr("No verdict: {reason}").format(reason=reason)
    if data.on_cpu:
        return _on_cpu(diagnosis)
    if case.time_use.parts:
        return _on_device(diagnosis)
    if data.kernels.empty and data.type_totals.empty:
        device = case.device
        return tr(
            "No {device} kernels were recorded, so there is no verdict on the {device}."
        ).format(device=device)
    total = format_ns(data.kernels.duration_ns.sum() or data.type_totals.total_ns.sum())
    return tr("Kernels take {total} in all").format(total=total) + _led_by(top(data, n=1), "their")


def _on_cpu(diagnosis: Diagnosis) -> str:
    case, use = diagnosis.case, diagnosis.case.time_use
    if not use.parts or case.ops.name.str.startswith(STEP_RANGE).all():
        return tr("No PyTorch operator was recorded.")
    step, cause = _step(case), diagnosis.main_cause()
    if use.share(Use.IN_PYTHON) > 0.5:
        share = format_share(use.share(Use.IN_PYTHON))
        mostly = tr(", mostly while {cause}").format(cause=cause) if cause else ""
        return tr(
            "On the CPU, {share} of {step} is spent outside PyTorch operators{mostly}."
        ).format(share=share, step=step, mostly=mostly)
    filled = tr("On the CPU, operators fill {share} of {step}").format(
        share=format_share(use.share(Use.IN_OPERATORS)), step=step
    )
    if cause:
        return tr("{filled}, and most of the step passes while {cause}.").format(
            filled=filled, cause=cause
        )
    name, total_ns = use.operators_ns.idxmax(), use.operators_ns.max()
    return tr("{filled}; {short} leads with {total}.").format(
        filled=filled, short=_short(name), total=case.per_step(total_ns)
    )


def _on_device(diagnosis: Diagnosis) -> str:
    case, use = diagnosis.case, diagnosis.case.time_use
    bound, shares = use.bound, {uses: use.share(*uses) for uses in _CLAUSES}
    first = max((uses for uses in shares if uses[0] in bound.value), key=shares.__getitem__)
    lead = _CLAUSES[first].format(f"{format_share(shares.pop(first))} of {_step(case)}")
    if bound is Bound.HOST and (cause := diagnosis.main_cause()):
        lead += tr(", mostly while {cause}").format(cause=cause)
    clauses = [lead] + [
        _CLAUSES[uses].format(format_share(share))
        for uses, share in shares.items()
        if share >= _WORTH_NAMING or uses == (Use.COMPUTE,)
    ]
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    name = f"{'partly ' if use.is_partly_bound else ''}{bound.name}-bound".capitalize()
    text = f"{name}: the {case.device} {', '.join(clauses)}"
    return text + (_led_by(_top_compute(case), "compute") if bound is Bound.COMPUTE else ".")


def _step(case: Case) -> str:
    step_us = mean_us(case.steps.duration_ns)
    whole_us = case.time_use.whole_ns / case.step_count / 1000
    if whole_us > step_us * (1 + _SMALLEST_REMAINDER):
        return tr("the {whole} that a step spans on it").format(whole=format_us(whole_us))
    return f"a {format_us(step_us)} step"


def _top_compute(case: Case) -> pd.DataFrame:
    data, exchanges = case.data, case.time_use.exchanges
    # A kernel that only exchanges data does not lead the compute.
    waiting = exchanges["name"][~exchanges.multiplies]
    kernels = data.kernels
    kernels = kernels[
        case.measured(kernels)
        & ~kernels.is_communication.to_numpy(bool)
        & ~kernels["name"].isin(waiting)
    ]
    return top(replace(data, kernels=kernels), n=min(len(kernels), 1))


def _led_by(leader: pd.DataFrame, whose: str) -> str:
    if leader.empty:
        return "."
    name, share = _short(leader["name"].iloc[0]), format_share(leader.share.iloc[0])
    return tr("; {name} leads with {share} of {whose} time.").format(
        name=name, share=share, whose=whose
    )


def _short(name: str) -> str:
    return name if len(name) <= 60 else name[:59] + "…"
