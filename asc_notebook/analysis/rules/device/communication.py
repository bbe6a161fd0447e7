"""Collectives that hold up the step."""

import re
from collections.abc import Iterator

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import TimeSet
from asc_notebook.analysis.profile.workload import Mask, is_point_to_point
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.evidence import blame, short, time_taken
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, format_ns, format_share
from asc_notebook.tables.findings import Finding
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.structure import SERVING

_SMALL_BYTES = 10**6
_FEWEST_SMALL, _LEAST_SMALL_SHARE = 5, 0.2
_ALL_TO_ALL = r"(?i).*all[_-]?to[_-]?all"
# NCCL may run these collectives as sends and receives too.
_OTHER_COLLECTIVE = r"(c10d::|[nr]ccl:)_?(all_?)?(gather|scatter|reduce|broadcast)"
_carries_gradients = re.compile(r"all_?reduce|reduce_?scatter", re.IGNORECASE).search
# A call that takes this many times as long as the quickest like it has waited.
_UNEVEN_FACTOR = 2
_OVERLAP = tr("Overlap it with compute, by starting it early with async_op=True.")
_OVERLAP_UNLESS_LATE = tr(
    "If all ranks arrive together: overlap it with compute, by starting it early with "
    "async_op=True."
)
_FIND_LATE_RANK = tr(
    "A faster link will not help. Record every rank and find the late one with an.load_cluster() "
    "or `asc-notebook cluster`."
)
_FILL_PIPELINE = tr(
    "Use more micro-batches or an interleaved schedule, and compare the stages with "
    "an.load_cluster() or `asc-notebook cluster`."
)
_BALANCE = tr(
    "An all-to-all lasts until the busiest rank is done. In a mixture of experts, balance the "
    "tokens among the ranks, keep the group within one host, and overlap it with other compute. "
    "Compare the ranks with an.load_cluster() or `asc-notebook cluster`."
)


def _kinds(rows: pd.DataFrame) -> pd.Series:
    """The names of collectives, without the number that HCCL gives each call."""
    return rows["name"].str.replace(r"_+\d[\d_]*$", "", regex=True)


def _exposed(case: Case, rows: pd.DataFrame) -> pd.Series:
    """The time of each row that no compute hides."""
    return rows.duration_ns - case.computing.during(rows)


def _exposed_ns(case: Case, rows: pd.DataFrame) -> int:
    """The time of all rows that no compute hides, with overlaps counted once."""
    untimed = rows.duration_ns[rows.start_ns.isna()]
    total_ns = (TimeSet.of(rows) - case.computing).total_ns + int(untimed.sum())
    # The profiler's own split knows of compute that a capture without kernels does not show.
    listed = case.steps.exposed_communication_ns
    return min(total_ns, int(listed.sum())) if listed.notna().any() else total_ns


def exposed_communication(case: Case) -> Iterator[Finding]:
    yield from _in_collectives(case)
    yield from _in_kernels(case)


def exposed_ns(case: Case) -> int:
    """The time of all collectives that no compute hides, by the profiler's split if it has one."""
    listed = case.steps.exposed_communication_ns
    return int(listed.sum()) if listed.notna().any() else _exposed_ns(case, case.collectives)


def _in_kernels(case: Case) -> Iterator[Finding]:
    rows = case.time_use.exchanges
    if not case.matters(rows.exchange_ns.sum()):
        return
    worst = rows.loc[rows.exchange_ns.idxmax()]
    title = tr("Kernels that count as compute exchange data between ranks")
    evidence = time_taken(case, rows, case.counted(len(rows), "such kernel", "such kernels"))
    why = tr("One rank's capture cannot tell waiting from transfer.")
    if worst.duration_ns >= _UNEVEN_FACTOR * worst.quickest_ns:
        sentence = tr("The worst takes {time}, and the quickest like it {quickest}.")
        time, quickest = format_ns(worst.duration_ns), format_ns(worst.quickest_ns)
        evidence = prose(evidence, sentence.format(time=time, quickest=quickest))
        why = tr("A call far above the quickest waits for another rank.")
    how = tr(
        "Record all ranks and compare them with an.load_cluster(). In a mixture of experts, "
        "balance the tokens among the ranks."
    )
    cost, fix, saving_ns = rows.exchange_ns, prose(why, how), case.time_use.exchange_ns
    yield blame(case, rows, cost, title, evidence, fix, labels=rows.type, saving_ns=saving_ns)


def _in_collectives(case: Case) -> Iterator[Finding]:
    rows = _with_all_to_all_named(case, case.collectives)
    if not (case.idle.on_device or case.data.on_cpu or len(rows)):
        case.need_tasks()
    saving_ns = exposed_ns(case)
    if not case.matters(saving_ns):
        return
    exposed = _exposed(case, rows)
    title, waits = tr("Communication is not hidden behind compute"), None
    known, half_ns = rows[rows.waiting_ns.notna()], rows.duration_ns.sum() / 2
    if known.waiting_ns.sum() > half_ns:
        title, waits = tr("Collectives wait for other ranks"), True
    elif known.transfer_ns.sum() > half_ns:
        title, waits = tr("Data transfer between ranks is not hidden behind compute"), False
    sentence = tr("Collectives that no compute hides take {share} of the step.")
    evidence = prose(
        sentence.format(share=format_share(case.share(saving_ns))),
        _waiting_and_transfer(case, rows, known),
        _describe(rows.loc[exposed.idxmax()]) if len(rows) else None,
    )
    fix = _fix(case, rows, exposed, waits)
    yield blame(case, rows, exposed, title, evidence, fix, saving_ns=saving_ns, labels=_kinds(rows))


def _waiting_and_transfer(case: Case, rows: pd.DataFrame, known: pd.DataFrame) -> str:
    """Split the time of the rows, of which the `known` ones have a transit time."""
    if known.empty and case.backend == "npu":
        lack = tr("The capture cannot tell waiting from transfer.")
        return prose(lack, remedy("types", case.data.info))
    if known.empty:
        return tr("To tell waiting from transfer, open all ranks with an.load_cluster().")
    split = tr(
        "Of their {total}, {waiting} is waiting for other ranks and {transfer} is transfer."
    ).format(
        total=case.per_step(rows.duration_ns.sum()),
        waiting=case.per_step(known.waiting_ns.sum()),
        transfer=case.per_step(known.transfer_ns.sum()),
    )
    rest = tr("The capture does not split the rest; an.load_cluster() on all ranks does.")
    return prose(split, rest if len(known) < len(rows) else None)


def _with_all_to_all_named(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    """NCCL's kernel for an all-to-all is called SendRecv, so its operator has to name it."""
    is_one = is_point_to_point(rows["name"]) & case.inside(_ALL_TO_ALL, rows.op)
    return rows.assign(name=rows["name"].mask(is_one, "all-to-all"))


def _fix(case: Case, rows: pd.DataFrame, exposed: pd.Series, waits: bool | None) -> str:
    """`waits` is whether most of the time is waiting and not transfer, where that is known."""

    def is_mostly(kind: Mask) -> bool:
        return bool(2 * exposed[kind].sum() > exposed.sum())

    names, pipelined = rows["name"], case.setup.pipelined
    if is_mostly(categoricals.where(names, re.compile(_ALL_TO_ALL).match)):
        return _BALANCE
    between_two = is_point_to_point(names) & ~case.inside(_OTHER_COLLECTIVE, rows.op)
    if is_mostly(between_two) and waits is not False and pipelined is not False:
        if pipelined and waits:
            return prose(tr("The wait is for another pipeline stage."), _FILL_PIPELINE)
        unnamed = between_two & rows.op.fillna(-1).lt(0).to_numpy(bool) & (case.backend == "cuda")
        what = tr("Most of it is in sends and receives.")
        if is_mostly(unnamed):
            what = tr(
                "Most of it is in sends and receives, which NCCL also uses for an all-to-all."
            )
        why = tr("In a pipeline, the wait is for another pipeline stage.")
        return prose(what, why, _FILL_PIPELINE)
    if waits:
        stages = tr("In a pipeline, that may be a stage with more work.") if pipelined else None
        return prose(_FIND_LATE_RANK, stages)
    overlap = _OVERLAP if waits is False else _OVERLAP_UNLESS_LATE
    is_gradients = is_mostly(categoricals.where(names, _carries_gradients))
    return case.fix("fewer-gradients", first=overlap) if is_gradients else overlap


def _describe(call: pd.Series) -> str:
    """Say how long one collective took, with its size and its split where those are known."""
    size = call.transit_bytes if pd.isna(call.size_bytes) else call.size_bytes
    if pd.isna(call.waiting_ns) and pd.isna(size):
        sentence = tr("The worst, {name}, takes {elapsed}.")
    elif pd.isna(call.waiting_ns):
        sentence = tr("The worst, {name}, takes {elapsed} for {size}.")
    elif call.waiting_ns > call.transfer_ns:
        sentence = tr(
            "{name} is waiting for {waiting} of its {elapsed}, and moves {size} in {transfer}."
        )
    else:
        sentence = tr("{name} spends {transfer} of its {elapsed} moving {size}.")
    return sentence.format(
        name=short(call["name"]),
        elapsed=format_ns(call.duration_ns),
        waiting=format_ns(call.waiting_ns),
        transfer=format_ns(call.transfer_ns),
        size=tr("its data") if pd.isna(size) else format_bytes(size),
    )


def small_packets(case: Case) -> Iterator[Finding]:
    rows = case.collectives[~is_point_to_point(case.collectives["name"])]
    size = rows.size_bytes.fillna(rows.transit_bytes)
    if len(rows) and size.isna().all():
        raise case.lacks(tr("No sizes of collectives were recorded."), "shapes")
    small = rows[(size < _SMALL_BYTES).fillna(False).astype(bool)]
    if len(small) < max(_FEWEST_SMALL * case.step_count, _LEAST_SMALL_SHARE * len(rows)):
        return
    title = tr("Many collectives are too small to fill a link")
    evidence = tr("{collectives} per step ({share} of all) carry under 1 MB each.").format(
        collectives=case.counted(len(small), "collective", "collectives"),
        share=format_share(len(small) / len(rows)),
    )
    first = tr("Send fewer, larger messages: stack scalars and small tensors into one call.")
    if case.kind in SERVING:
        first = tr(
            "A model that is split over ranks exchanges each token's values in every layer. Split "
            "it over fewer ranks if it fits, or give each step more tokens."
        )
    fix = case.fix("larger-buckets", first=first)
    cost, saving_ns = _exposed(case, small), _exposed_ns(case, small)
    yield blame(case, small, cost, title, evidence, fix, labels=_kinds(small), saving_ns=saving_ns)
