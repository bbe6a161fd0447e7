"""Collectives that hold up the step."""

import re
from collections.abc import Iterator

import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.analysis.profile.workload import Mask, is_point_to_point
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, short
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes, format_ns, format_share
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.remedies import remedy

_SMALL_BYTES = 10**6
_FEWEST_SMALL, _LEAST_SMALL_SHARE = 5, 0.2
_ALL_TO_ALL = r"(?i).*all[_-]?to[_-]?all"
# NCCL runs these as sends and receives too.
_OTHER_COLLECTIVE = r"(c10d::|[nr]ccl:)_?(all_?)?(gather|scatter|reduce|broadcast)"
_carries_gradients = re.compile(r"all_?reduce|reduce_?scatter", re.IGNORECASE).search
_UNEVEN_FACTOR = 2
_OVERLAP = tr("Overlap it with compute, by starting it early with async_op=True.")
_FIND_LATE_RANK = tr(
    "A faster link will not help. Record every rank and find the late one with an.load_cluster() "
    "or `asc-notebook cluster`."
)
_FILL_PIPELINE = tr(
    "wait is for another pipeline stage. Use more micro-batches or an interleaved schedule, and "
    "compare the stages with an.load_cluster() or `asc-notebook cluster`."
)
_BALANCE = tr(
    "An all-to-all lasts until the busiest rank is done. In a mixture of experts, balance the "
    "tokens among the ranks, keep the group within one host, and overlap it with other compute. "
    "Compare the ranks with an.load_cluster() or `asc-notebook cluster`."
)


def _kinds(rows: pd.DataFrame) -> pd.Series:
    """HCCL numbers each call in its name."""
    return rows["name"].str.replace(r"_+\d[\d_]*$", "", regex=True)


def _exposed(case: Case, rows: pd.DataFrame) -> pd.Series:
    return rows.duration_ns - case.computing.during(rows)


def _exposed_ns(case: Case, rows: pd.DataFrame) -> int:
    untimed = rows.duration_ns[rows.start_ns.isna()]
    total_ns = (TimeSet.of(rows) - case.computing).total_ns + int(untimed.sum())
    # The profiler's own split knows of compute that a capture without kernels does not show.
    listed = case.steps.exposed_communication_ns
    return min(total_ns, int(listed.sum())) if listed.notna().any() else total_ns


def exposed_communication(case: Case) -> Iterator[Finding]:
    yield from _in_collectives(case)
    yield from _in_kernels(case)


def exposed_ns(case: Case) -> int:
    listed = case.steps.exposed_communication_ns
    return int(listed.sum()) if listed.notna().any() else _exposed_ns(case, case.collectives)


def _in_kernels(case: Case) -> Iterator[Finding]:
    rows = case.time_use.exchanges
    if not case.matters(rows.exchange_ns.sum()):
        return
    worst = rows.loc[rows.exchange_ns.idxmax()]
    lead = (
        f"{case.times(len(rows), 'such kernel', 'take')} {case.per_step(rows.duration_ns.sum())}."
    )
    if worst.duration_ns >= _UNEVEN_FACTOR * worst.quickest_ns:
        lead += tr(" The worst takes {duration}, and the quickest like it ").format(
            duration=format_ns(worst.duration_ns)
        )
        lead += f"{format_ns(worst.quickest_ns)}."
        why = tr("A call far above the quickest waits for another rank")
    else:
        why = tr("One rank's capture cannot tell waiting from transfer")
    yield blame(
        case,
        rows,
        rows.exchange_ns,
        labels=rows.type,
        title=tr("Kernels that count as compute exchange data between ranks"),
        lead=lead,
        fix=tr(
            "{why}: record all ranks and compare them with an.load_cluster(). In a mixture of "
            "experts, balance the tokens among the ranks."
        ).format(why=why),
        saving_ns=case.time_use.exchange_ns,
    )


def _in_collectives(case: Case) -> Iterator[Finding]:
    rows = _named(case, case.collectives)
    if not (case.idle.on_device or case.data.on_cpu or len(rows)):
        case.need_tasks()
    saving_ns = exposed_ns(case)
    if not case.matters(saving_ns):
        return
    exposed = _exposed(case, rows)
    title = tr("Communication is not hidden behind compute")
    lead = tr("Collectives that no compute hides take {share} of the step.").format(
        share=case.of_step(saving_ns)
    )
    known = rows[rows.waiting_ns.notna()]
    waiting, transfer = known.waiting_ns.sum(), known.transfer_ns.sum()
    if len(known):
        lead += tr(
            " Of their {time}, {time2} is waiting for other ranks and {time3} is transfer."
        ).format(
            time=case.per_step(rows.duration_ns.sum()),
            time2=case.per_step(waiting),
            time3=case.per_step(transfer),
        )
        if len(known) < len(rows):
            lead += tr(" The capture does not split the rest; an.load_cluster() on all ranks does.")
    else:
        how = tr("open all ranks with an.load_cluster()")
        how = remedy("types", case.data.info) if case.backend == "npu" else how
        lead += tr(" To tell waiting from transfer, {how}.").format(how=how)
    if len(rows):
        lead += " " + _describe(rows.loc[exposed.idxmax()])
    waits = None
    if waiting > rows.duration_ns.sum() / 2:
        title, waits = tr("Collectives wait for other ranks"), True
    elif transfer > rows.duration_ns.sum() / 2:
        title, waits = tr("Data transfer between ranks is not hidden behind compute"), False
    yield blame(
        case,
        rows,
        exposed,
        title=title,
        lead=lead,
        fix=_fix(case, rows, exposed, waits),
        saving_ns=saving_ns,
        labels=_kinds(rows),
    )


def _launched_in(case: Case, rows: pd.DataFrame, pattern: str) -> Mask:
    op = rows.op.fillna(-1).to_numpy("int64")
    return forest.follow(case.owner(case.named(pattern)), op) >= 0


def _named(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    """NCCL's kernel for an all-to-all is called SendRecv, so its operator has to name it."""
    is_one = is_point_to_point(rows["name"]) & _launched_in(case, rows, _ALL_TO_ALL)
    return rows.assign(name=rows["name"].mask(is_one, "all-to-all"))


def _fix(case: Case, rows: pd.DataFrame, exposed: pd.Series, waits: bool | None) -> str:
    """`waits` is whether most of the time is waiting and not transfer, where that is known."""

    def is_mostly(kind: Mask) -> bool:
        return bool(2 * exposed[kind].sum() > exposed.sum())

    names, pipelined = rows["name"], case.setup.pipelined
    if is_mostly(categoricals.where(names, re.compile(_ALL_TO_ALL).match)):
        return _BALANCE
    between_two = is_point_to_point(names) & ~_launched_in(case, rows, _OTHER_COLLECTIVE)
    if is_mostly(between_two) and waits is not False and pipelined is not False:
        if pipelined and waits:
            return f"The {_FILL_PIPELINE}"
        unnamed = between_two & rows.op.fillna(-1).lt(0).to_numpy(bool) & (case.backend == "cuda")
        also = tr(", which NCCL also uses for an all-to-all") if is_mostly(unnamed) else ""
        return tr(
            "Most of it is in sends and receives{also}. In a pipeline, the {fill_pipeline}"
        ).format(also=also, fill_pipeline=_FILL_PIPELINE)
    if waits:
        stages = tr(" In a pipeline, that may be a stage with more work.") if pipelined else ""
        return _FIND_LATE_RANK + stages
    gradients = (
        ["fewer gradients"] if is_mostly(categoricals.where(names, _carries_gradients)) else []
    )
    fix = case.fix(*gradients, first=_OVERLAP)
    return (
        fix
        if waits is False
        else tr("If all ranks arrive together: {fix}{fix2}").format(
            fix=fix[0].lower(), fix2=fix[1:]
        )
    )


def _describe(call: pd.Series) -> str:
    name, elapsed = short(call["name"]), format_ns(call.duration_ns)
    size = call.transit_bytes if pd.isna(call.size_bytes) else call.size_bytes
    data = "its data" if pd.isna(size) else format_bytes(size)
    if pd.isna(call.waiting_ns):
        return tr("The worst, {name}, takes {elapsed}").format(name=name, elapsed=elapsed) + (
            "." if pd.isna(size) else tr(" for {data}.").format(data=data)
        )
    if call.waiting_ns > call.transfer_ns:
        return tr(
            "{name} is waiting for {waiting} of its {elapsed}, and moves {data} in {transfer}."
        ).format(
            name=name,
            waiting=format_ns(call.waiting_ns),
            elapsed=elapsed,
            data=data,
            transfer=format_ns(call.transfer_ns),
        )
    return tr("{name} spends {transfer} of its {elapsed} moving {data}.").format(
        name=name, transfer=format_ns(call.transfer_ns), elapsed=elapsed, data=data
    )


def small_packets(case: Case) -> Iterator[Finding]:
    if case.data.on_cpu:
        return
    rows = case.collectives[~is_point_to_point(case.collectives["name"])]
    size = rows.size_bytes.fillna(rows.transit_bytes)
    if len(rows) and size.isna().all():
        raise case.lacks(tr("sizes of collectives"), case.choose("types", "shapes"))
    small = rows[(size < _SMALL_BYTES).fillna(False).astype(bool)]
    if len(small) < max(_FEWEST_SMALL * case.step_count, _LEAST_SMALL_SHARE * len(rows)):
        return
    yield blame(
        case,
        small,
        _exposed(case, small),
        labels=_kinds(small),
        title=tr("Many collectives are too small to fill a link"),
        lead=tr("{collectives} ({share} of all) carry under 1 MB each.").format(
            collectives=case.times(len(small), "collective"),
            share=format_share(len(small) / len(rows)),
        ),
        fix=case.fix(
            "larger buckets",
            first=tr("Send fewer, larger messages: stack scalars and small tensors into one call."),
        ),
        saving_ns=_exposed_ns(case, small),
    )
