"""Says what a finished profile lacks, and which option would have recorded it."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_ns, format_share, listed
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.counters import has_broken_counters
from asc_notebook.tables.memory.absence import lacks_memory_files, noted_cause, why_no_memory
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import DEVICE_NOUNS, ProfileData
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.schema import Category

# Work outside all steps is reported from this share of the time on.
_NOTABLE_SHARE = 0.05


def report_missing_data(data: ProfileData, capture: Capture, is_backlog: pd.Series) -> None:
    """`is_backlog` marks the kernels that were launched before the capture began."""
    problems = capture.problems
    if count := int(is_backlog.sum()):
        message = tr(
            "The device was still busy with {kernels} ({time}) launched before the capture began. "
            "Such kernels are in the tables and rankings, but in no step."
        )
        time = format_ns(data.kernels.duration_ns[is_backlog].sum())
        problems.info(message.format(kernels=counted(count, "kernel", "kernels"), time=time))
        data = replace(data, kernels=data.kernels[~is_backlog])
    if count := int(has_broken_counters(data.kernels).sum()):
        message = tr(
            "The counters of {kernels} give a core far more time than the kernel took. Such "
            "kernels stay in `kernels`, and are left out of advice and plots."
        )
        problems.info(message.format(kernels=counted(count, "kernel", "kernels")))
    if not data.on_cpu:
        _report_missing_kernels(data, problems)
        _report_unattributed(data, problems, is_trace_cut="trace" in capture.cut_short)
    if not (capture.notes and capture.notes.trim_to_steps):
        _report_work_outside_steps(data, problems)
    for option, sentence in _unrecorded(data):
        problems.info(prose(sentence, remedy(option, data.info)))
    _report_missing_memory(data, problems)


def _report_missing_memory(data: ProfileData, problems: Problems) -> None:
    table = "memory" if data.memory.empty else "allocations"
    is_unrecorded = len(data.ops) and data.memory.empty and not data.info["options"].get("memory")
    is_explained = data.doubt("memory") or noted_cause(data.info, table)
    if (is_unrecorded or lacks_memory_files(data)) and not is_explained:
        problems.info(why_no_memory(data, table))


def _report_missing_kernels(data: ProfileData, problems: Problems) -> None:
    missing = data.steps.step[data.steps.device_span_ns.isna()]
    if len(data.type_totals):
        message = tr(
            "The capture lists no single kernel, only the totals of op_statistic, which leave out "
            "collectives. top() ranks those; for the rest, add kernel_details.csv or op_summary."
        )
        problems.warning(message)
    elif len(data.kernels):
        if len(missing) and data.kernels.start_ns.notna().any():
            message = tr(
                "Device data is missing for {steps} ({numbers}). Such steps count as neither idle "
                "nor fast, and are left out of the per-step means."
            )
            steps = counted(len(missing), "step", "steps")
            problems.warning(message.format(steps=steps, numbers=listed([*missing])))
    elif data.doubt("time") and (data.events.category == Category.DEVICE_TASK).any():
        # The doubt already explains why none of the device's tasks is a kernel.
        return
    elif len(missing) < len(data.steps):
        message = tr("The capture holds no kernels; the split of its steps is the profiler's own.")
        problems.info(message)
    elif len(data.events):
        message = tr(
            "Only host events came back: the capture holds no {device} kernel, so it says nothing "
            "about the {device}. Either no tensor was on it, or the profiler's device side failed."
        )
        problems.error(message.format(device=DEVICE_NOUNS[data.info["backend"]]))


def _report_unattributed(data: ProfileData, problems: Problems, *, is_trace_cut: bool) -> None:
    kernels, has_operators = data.kernels, data.events.op.notna().any()

    def report(message: str, rows: pd.DataFrame) -> None:
        share = format_share(rows.duration_ns.sum() / max(kernels.duration_ns.sum(), 1))
        if len(rows):
            count = counted(len(rows), "kernel", "kernels")
            problems.info(message.format(kernels=count, share=share))

    unlinked = kernels.loc[kernels.op.isna(), ["duration_ns", "replayed"]]
    if has_operators:
        message = tr(
            "There is no operator for {kernels} ({share} of kernel time) replayed from a graph, "
            "since the host launches a graph as a whole. Such kernels are shown as unattributed. "
            "To see their operators and lines, record a run without the graph."
        )
        is_replayed = unlinked.replayed.fillna(False)
        report(message, unlinked[is_replayed])
        unlinked = unlinked[~is_replayed]
    if has_operators and is_trace_cut:
        message = tr(
            "There is no recorded launch in what is left of the trace, which was cut short, for "
            "{kernels} ({share} of kernel time). Such kernels are shown as unattributed."
        )
    elif has_operators and unlinked.replayed.notna().all():
        message = tr(
            "There is no recorded launch inside an operator for {kernels} ({share} of kernel "
            "time) outside any graph. Such kernels are shown as unattributed."
        )
    elif has_operators:
        message = tr(
            "There is no recorded launch inside an operator for {kernels} ({share} of kernel "
            "time), and the capture does not say whether a graph was replayed. Such kernels are "
            "shown as unattributed."
        )
    elif is_trace_cut:
        message = tr(
            "The capture holds a trace that was cut short before any operator, so its kernels have "
            "no operator, module or line."
        )
    elif len(data.events):
        message = tr(
            "The capture holds no PyTorch operators, so its kernels have no operator, module or "
            "line."
        )
    else:
        message = tr(
            "The capture holds no trace (trace_view.json), so its kernels have no operator, module "
            "or line."
        )
    report(message, unlinked)


def _report_work_outside_steps(data: ProfileData, problems: Problems) -> None:
    if data.on_cpu:
        # A loader has no phase, and shuts its workers down after the last step.
        rows = data.ops[data.ops.phase.notna()]
        time_ns = rows.self_ns
        message = tr(
            "{time} of operator time ({share}) lies outside all steps, as an evaluation after a "
            "training loop does."
        )
    else:
        rows, time_ns = data.kernels, data.kernels.duration_ns
        message = tr(
            "{time} of kernel time ({share}) lies outside all steps, as an evaluation after a "
            "training loop does."
        )
    outside_ns, total_ns = time_ns[rows.step.isna()].sum(), time_ns.sum()
    if len(data.steps) and outside_ns > _NOTABLE_SHARE * total_ns:
        time, share = format_ns(outside_ns), format_share(outside_ns / total_ns)
        effect = tr(
            "It is in the tables and rankings, but not in the verdict or the per-step figures."
        )
        problems.warning(prose(message.format(time=time, share=share), effect))


def _unrecorded(data: ProfileData) -> Iterator[tuple[str, str]]:
    """Yield each kind of data that is missing, as `remedy` names it, with a sentence about it."""
    ops, kernels, options = data.ops, data.kernels, data.info["options"]
    if len(ops):
        if not options.get("shapes") and ops.input_shapes.isna().all():
            yield "shapes", tr("No operator shapes were recorded.")
        if not options.get("lines") and ops["stack"].isna().all():
            yield "lines", tr("No stacks or lines were recorded.")
    if data.info["backend"] != "npu" or kernels.empty:
        return
    if kernels.type[~kernels.is_communication].notna().any():
        if not any(column.startswith(("aic_", "aiv_")) for column in kernels):
            yield "counters", tr("No hardware counters were recorded.")
    elif options.get("level") == 0:
        yield "types", tr("No kernel types, shapes or hardware counters were recorded.")
    else:
        message = tr(
            "Kernels have no types, shapes or hardware counters. Those are in kernel_details.csv "
            "or op_summary; load the folder that holds it, or record again."
        )
        yield "types", message
