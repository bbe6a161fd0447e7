"""Says what a finished profile lacks, and which option would have recorded it."""

from dataclasses import replace

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_ns, format_share, listed
from asc_notebook.tables.counters import has_broken_counters
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import DEVICE_NOUNS, ProfileData
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.schema import Category

_NOTABLE_SHARE = 0.05


def report_gaps(
    data: ProfileData,
    problems: Problems,
    is_backlog: pd.Series,
    *,
    will_be_trimmed: bool,
    is_trace_cut: bool,
) -> None:
    if is_backlog.any():
        problems.info(
            tr(
                "The device was still busy with {kernels} ({time}) launched before the capture "
                "began. They are in the tables and rankings, but in no step."
            ).format(
                kernels=counted(int(is_backlog.sum()), "kernel", "kernels"),
                time=format_ns(data.kernels.duration_ns[is_backlog].sum()),
            )
        )
        data = replace(data, kernels=data.kernels[~is_backlog])
    if broken := int(has_broken_counters(data.kernels).sum()):
        problems.info(
            tr(
                "The counters of {kernels} give a core far more time than the kernel took. They "
                "stay in `kernels`, and are left out of advice and plots."
            ).format(kernels=counted(broken, "kernel", "kernels"))
        )
    _report_device_gaps(data, problems, is_trace_cut=is_trace_cut)
    if not will_be_trimmed:
        _report_work_outside_steps(data, problems)
    _report_unrecorded(data, problems)


def _report_device_gaps(data: ProfileData, problems: Problems, *, is_trace_cut: bool) -> None:
    if data.on_cpu:
        return
    device, steps = DEVICE_NOUNS[data.info["backend"]], data.steps
    missing = steps.step[steps.device_span_ns.isna()]
    if len(data.type_totals):
        problems.warning(
            tr(
                "The capture lists no single kernel, only the totals of op_statistic, which leave "
                "out collectives. top() ranks those; for the rest, add kernel_details.csv or "
                "op_summary."
            )
        )
    elif data.kernels.empty and data.doubt("time") and _has_device_tasks(data):
        return
    elif data.kernels.empty and len(missing) == len(steps) and len(data.events):
        problems.error(
            tr(
                "Only host events came back: the capture holds no {device} kernel, so it says "
                "nothing about the {device}. Either no tensor was on it, or the profiler's device "
                "side failed."
            ).format(device=device)
        )
    elif data.kernels.empty and len(missing) < len(steps):
        problems.info(
            tr("The capture holds no kernels; the split of its steps is the profiler's own.")
        )
    elif len(missing) and data.kernels.start_ns.notna().any():
        problems.warning(
            tr(
                "Device data is missing for {steps} ({value}). They count as neither idle nor "
                "fast, and are left out of the per-step means."
            ).format(steps=counted(len(missing), "step", "steps"), value=listed([*missing]))
        )
    unlinked = data.kernels.duration_ns[data.kernels.op.isna()]
    if len(unlinked) and data.events.op.notna().any():
        share = unlinked.sum() / max(data.kernels.duration_ns.sum(), 1)
        cause = (
            tr("in what is left of the trace, which was cut short")
            if is_trace_cut
            else tr("inside an operator, as in graph mode")
        )
        problems.info(
            tr(
                "{kernels} ({share} of kernel time) have no recorded launch {cause}. They are "
                "shown as unattributed."
            ).format(
                kernels=counted(len(unlinked), "kernel", "kernels"),
                share=format_share(share),
                cause=cause,
            )
        )
    elif len(unlinked):
        cause = "no PyTorch operators" if len(data.events) else "no trace (trace_view.json)"
        if is_trace_cut:
            cause = tr("a trace that was cut short before any operator")
        problems.info(
            tr(
                "The capture holds {cause}, so its kernels have no operator, module or line."
            ).format(cause=cause)
        )


def _has_device_tasks(data: ProfileData) -> bool:
    return bool((data.events.category == Category.DEVICE_TASK).any())


def _report_work_outside_steps(data: ProfileData, problems: Problems) -> None:
    rows, time, noun = data.kernels, data.kernels.duration_ns, "kernel"
    if data.on_cpu:
        # A loader has no phase, and shuts its workers down after the last step.
        rows = data.ops[data.ops.phase.notna()]
        time, noun = rows.self_ns, "operator"
    outside_ns = time[rows.step.isna()].sum()
    if len(data.steps) and outside_ns > _NOTABLE_SHARE * time.sum():
        problems.warning(
            tr(
                "{outside} of {noun} time ({share}) lies outside all steps, as an evaluation after "
                "a training loop does. It is in the tables and rankings, but not in the verdict or "
                "the per-step figures."
            ).format(
                outside=format_ns(outside_ns),
                noun=noun,
                share=format_share(outside_ns / time.sum()),
            )
        )


def _report_unrecorded(data: ProfileData, problems: Problems) -> None:
    def lacks(what: str, option: str) -> None:
        problems.info(
            tr("No {what} were recorded: {remedy}.").format(
                what=what, remedy=remedy(option, data.info)
            )
        )

    ops, kernels, options = data.ops, data.kernels, data.info["options"]
    if len(ops):
        if not options.get("shapes") and ops.input_shapes.isna().all():
            lacks("operator shapes", "shapes")
        if not options.get("lines") and ops["stack"].isna().all():
            lacks(tr("stacks or lines"), "lines")
        if not options.get("memory") and data.memory.empty:
            lacks("memory samples", "memory")
    if data.info["backend"] == "npu" and len(kernels):
        if kernels.type[~kernels.is_communication].isna().all():
            if options.get("level") == 0:
                lacks(tr("kernel types, shapes or hardware counters"), "types")
            else:
                problems.info(
                    tr(
                        "Kernels have no types, shapes or hardware counters. Those are in "
                        "kernel_details.csv or op_summary; load the folder that holds it, or "
                        "{remedy}."
                    ).format(remedy=remedy("types", data.info))
                )
        elif not any(column.startswith(("aic_", "aiv_")) for column in kernels):
            lacks("hardware counters", "counters")
