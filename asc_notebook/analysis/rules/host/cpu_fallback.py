"""Operators that run on the CPU in the middle of the NPU's work."""

from collections.abc import Iterator

import numpy as np

from asc_notebook.algorithms.intervals import timed
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.cpu_fallbacks import copying_ns, costliest, named_falling
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, short
from asc_notebook.analysis.rules.host import synchronization
from asc_notebook.common.messages import tr
from asc_notebook.tables.findings import Finding

_NODE = "autograd::engine::evaluate_function: "


def cpu_fallback(case: Case) -> Iterator[Finding]:
    if case.backend != "npu":
        return
    case.need_operators()
    calls = case.calls(np.flatnonzero(case.fell_back & case.op_is_measured))
    if calls.empty:
        return
    total_ns = calls.duration_ns.sum()
    lead = f"{case.times(len(calls), 'call', 'take')} {case.per_step(total_ns)}"
    if timed(calls).empty or not case.idle.is_placed:
        cost = calls.duration_ns
        saving_ns = case.idle.take_amount(int(total_ns)) if case.idle.on_device else int(total_ns)
        lead += tr(", copies included.")
    else:
        calls = timed(calls)
        start, end = synchronization.held_up_by_fallbacks(case, calls)
        cost = case.idle.left.within(start, end)
        saving_ns = case.idle.take(TimeSet(start, end))
        copies_ns = copying_ns(case, calls.op.to_numpy())
        lead += tr(", of which {copies} is copying and waiting for the inputs.").format(
            copies=case.per_step(copies_ns)
        )
        if case.idle.on_device:
            lead += tr(" The NPU idles for {saving} as a result.").format(
                saving=case.per_step(saving_ns)
            )
    worst = calls[calls["name"] == costliest(calls)]
    op = int(worst.op[worst.duration_ns.fillna(0).idxmax()])
    yield blame(
        case,
        calls,
        cost,
        title=tr("{named_falling} back to the CPU").format(named_falling=named_falling(calls)),
        lead=lead + _caller(case, op),
        fix=_fix(case, op),
        saving_ns=saving_ns,
        cause=tr("{named_falling} back to the CPU").format(named_falling=named_falling(calls)),
    )


def _is_backward(case: Case, op: int) -> bool:
    return bool(case.ops.phase.isin(["backward"])[op])


def _caller(case: Case, op: int) -> str:
    """The operator that falls back is often not one that the user wrote."""
    name, outer = case.ops["name"][op], case.tensor_op[op]
    where = []
    if outer >= 0 and case.ops["name"][outer] != name:
        where.append(f"inside {short(case.ops['name'][outer])}")
    if _is_backward(case, op):
        node = case.owner(case.named(_NODE))[op]
        of_node = f", for {short(case.ops['name'][node].removeprefix(_NODE))}" if node >= 0 else ""
        where.append(tr("in the backward pass{of_node}").format(of_node=of_node))
    return (
        tr(" {name} runs {where}.").format(name=short(name), where=", ".join(where))
        if where
        else ""
    )


def _fix(case: Case, op: int) -> str:
    operator = case.ops["name"][op]
    rewrite = (
        tr("Write the forward operator whose gradient needs it with other operators.")
        if _is_backward(case, op)
        else tr(
            "Write it with other operators or, if it needs no gradient, move it out of the step, "
            "such as into a DataLoader's workers."
        )
    )
    other_way = (
        tr("A later torch_npu and CANN may have one.")
        if operator.startswith("aten::")
        else tr("If the operator is yours, register a kernel for the NPU (PrivateUse1).")
    )
    return tr("The NPU has no kernel for this call of {operator}. {rewrite} {other_way}").format(
        operator=short(operator), rewrite=rewrite, other_way=other_way
    )
