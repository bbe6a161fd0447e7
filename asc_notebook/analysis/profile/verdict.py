"""Where a step's time went: as parts of a whole, and in words."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from asc_notebook.analysis.profile.kind_words import ADJECTIVES, kinds_line, names_kinds
from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.analysis.profile.summary import mean_us
from asc_notebook.analysis.profile.time_use import Bound, Use
from asc_notebook.analysis.profile.top import top
from asc_notebook.analysis.rules import Diagnosis
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.gains import host_sets_pace
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.units import format_ns, format_share, format_us
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.structure import DECODE

# Rounding, and the jitter between the host's steps and the device's, are not worth a part.
_SMALLEST_REMAINDER = 0.01
# The verdict names every use of this share, so that no large finding comes as a surprise.
_WORTH_NAMING = 0.1
_LONGEST_NAME = 60
_BOUND = {
    Bound.COMPUTE: tr("Compute-bound"),
    Bound.COMMUNICATION: tr("Communication-bound"),
    Bound.HOST: tr("Host-bound"),
}
_PARTLY_BOUND = {
    Bound.COMMUNICATION: tr("Partly communication-bound"),
    Bound.HOST: tr("Partly host-bound"),
}
# For each group of uses, the sentence that opens a verdict, and the one that follows another.
_SENTENCES = {
    (Use.COMMUNICATION,): (
        tr(
            "{bound}: the {device} spends {share} of a {step} step in collectives that no compute "
            "hides."
        ),
        tr("The {device} spends {share} in collectives that no compute hides."),
    ),
    (Use.EXCHANGE,): (
        tr(
            "{bound}: the {device} spends {share} of a {step} step in kernels that exchange data "
            "between ranks."
        ),
        tr("The {device} spends {share} in kernels that exchange data between ranks."),
    ),
    Bound.HOST.value: (
        tr("{bound}: the {device} is idle for {share} of a {step} step."),
        tr("The {device} is idle for {share}."),
    ),
    (Use.EARLIER,): (
        tr(
            "{bound}: the {device} spends {share} of a {step} step on work that was launched "
            "earlier."
        ),
        tr("The {device} spends {share} on work that was launched earlier."),
    ),
    (Use.COMPUTE,): (
        tr("{bound}: the {device} computes for {share} of a {step} step."),
        tr("The {device} computes for {share}."),
    ),
}


class Part(NamedTuple):
    use: Use
    mean_us: float
    share: float


def time_split(diagnosis: Diagnosis) -> list[Part]:
    """Parts of the mean step."""
    case, use = diagnosis.case, diagnosis.case.time_use
    least = dict.fromkeys((Use.HOST_ONLY, Use.EARLIER), _SMALLEST_REMAINDER)
    return [
        Part(part, total_ns / case.step_count / 1000, use.share(part))
        for part, total_ns in use.parts.items()
        if use.share(part) > least.get(part, 0)
    ]


def verdict(data: ProfileData) -> str:
    return sentence(Diagnosis(data))


def sentence(diagnosis: Diagnosis) -> str:
    """The verdict, from a diagnosis that the advice can then use again."""
    case, data = diagnosis.case, diagnosis.case.data
    if reason := data.doubt("time"):
        return tr("No verdict: {reason}").format(reason=reason)
    if data.on_cpu or case.time_use.parts:
        judged = _on_cpu if data.on_cpu else _on_device
        # The card has room for only the first sentence on each of the other kinds of step.
        others = [other for other in diagnosis.other_kinds if other.case.time_use.parts]
        return prose(kinds_line(data), *judged(diagnosis), *(judged(one)[0] for one in others))
    if data.kernels.empty and data.type_totals.empty:
        message = tr("No {device} kernels were recorded, so there is no verdict on the {device}.")
        return message.format(device=case.device)
    total = format_ns(data.kernels.duration_ns.sum() or data.type_totals.total_ns.sum())
    leader = _leader(top(data, n=1), tr("{name} leads with {share} of their time."))
    return prose(tr("Kernels take {total} in all.").format(total=total), leader)


def _step(case: Case, length_us: float) -> str:
    """The words before `step`: its length, and its kind where there is a choice."""
    words = tr("{time} {kind}") if names_kinds(case.data) else "{time}"
    return words.format(time=format_us(length_us), kind=ADJECTIVES[case.kind])


def _on_cpu(diagnosis: Diagnosis) -> list[str | None]:
    case, use = diagnosis.case, diagnosis.case.time_use
    if not use.parts or is_step(case.ops.name).all():
        return [tr("No PyTorch operator was recorded.")]
    step, cause = _step(case, mean_us(case.steps.duration_ns)), diagnosis.main_cause()
    if (outside := use.share(Use.IN_PYTHON)) > 0.5:
        message = tr("On the CPU, {share} of a {step} step is spent outside PyTorch operators.")
        return [message.format(share=format_share(outside), step=step), cause]
    share = format_share(use.share(Use.IN_OPERATORS))
    if cause:
        message = tr("On the CPU, operators fill {share} of a {step} step.")
        return [message.format(share=share, step=step), cause]
    name = clipped(use.operators_ns.idxmax(), _LONGEST_NAME)
    message = tr("On the CPU, operators fill {share} of a {step} step; {name} leads with {time}.")
    if use.has_parallel_operators:
        message = tr(
            "On the CPU, operators fill {share} of a {step} step; {name} leads with {time}, summed "
            "over threads."
        )
    time = case.per_step(use.operators_ns.max())
    return [message.format(share=share, step=step, name=name, time=time)]


def _on_device(diagnosis: Diagnosis) -> list[str | None]:
    case, use = diagnosis.case, diagnosis.case.time_use
    bound, shares = use.bound, {uses: use.share(*uses) for uses in _SENTENCES}
    first = max((uses for uses in shares if uses[0] in bound.value), key=shares.__getitem__)
    step_us, whole_us = mean_us(case.steps.duration_ns), use.whole_ns / case.step_count / 1000
    outlasts_host = whole_us > step_us * (1 + _SMALLEST_REMAINDER)
    name = (_PARTLY_BOUND if use.is_partly_bound else _BOUND)[bound]
    # To those who serve models, compute-bound is the opposite of memory-bound, which a decode is.
    name = tr("Device-bound") if (bound, case.kind) == (Bound.COMPUTE, DECODE) else name
    opening = _SENTENCES[first][0].format(
        bound=name,
        device=case.device,
        share=format_share(shares.pop(first)),
        step=_step(case, whole_us if outlasts_host else step_us),
    )
    said = [opening, diagnosis.main_cause() if bound is Bound.HOST else host_sets_pace(case)]
    for uses, share in shares.items():
        if share >= _WORTH_NAMING or uses == (Use.COMPUTE,):
            said.append(_SENTENCES[uses][1].format(device=case.device, share=format_share(share)))
    if bound is Bound.COMPUTE:
        said.append(_leader(_top_compute(case), tr("{name} leads with {share} of compute time.")))
    if outlasts_host:
        said.append(tr("A step here is its span on the {device}.").format(device=case.device))
    return said


def _top_compute(case: Case) -> pd.DataFrame:
    """The costliest type among the measured kernels that compute, as `top` ranks it."""
    data, exchanges = case.data, case.time_use.exchanges
    # A kernel that only exchanges data does not lead the compute.
    waiting = exchanges["name"][~exchanges.multiplies]
    computes = ~data.kernels.is_communication.to_numpy(bool) & ~data.kernels["name"].isin(waiting)
    kernels = data.kernels[case.measured(data.kernels) & computes]
    return top(replace(data, kernels=kernels), n=min(len(kernels), 1))


def _leader(ranked: pd.DataFrame, message: str) -> str:
    """Fill a message with the `name` and `share` of the first row. Empty if there is no row."""
    if ranked.empty:
        return ""
    name, share = ranked["name"].iloc[0], ranked.share.iloc[0]
    return message.format(name=clipped(name, _LONGEST_NAME), share=format_share(share))
