"""What is known about one call, or about a set of kernels, for the timeline and the drill-down."""

from itertools import groupby, zip_longest
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.graph.hierarchy import AUTOGRAD
from asc_notebook.analysis.roofline import pipes
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.units import UNKNOWN, format_bytes, format_moment, format_ns, format_share
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.remedies import remedy
from asc_notebook.tables.schema import STEP_RANGE
from asc_notebook.tables.source_text import code_at, file_and_line

_AI_CPU = tr(
    "It ran on the AI CPU, which is far slower than the AI Core. That is usually because of its "
    "data type or shape: try float16, float32 or int32 inputs, or another operator."
)
_NO_TRACE = tr("The operator that launched it is unknown, since the capture has no trace.")
_NO_LAUNCH = tr("The operator that launched it is unknown, since no launch was recorded for it.")
_MOST_FRAMES = 40


class Pipe(msgspec.Struct):
    """A meter for one pipe of a core. `figure` is the share as text, and `meaning` its tooltip."""

    label: str
    share: float
    figure: str
    meaning: str


class SourceLine(msgspec.Struct):
    file: str
    line: int
    text: str


class Details(msgspec.Struct):
    title: str
    # Each fact is a label and its value.
    facts: list[tuple[str, str]]
    pipes: list[Pipe] = []
    # What the pipe ratios mean, or how to record them.
    reading: str = ""
    other_counters: str = ""
    # The call's phase and module.
    scope: str = ""
    # The operators around the call, outermost first, and the line and frames that called them.
    callers: list[str] = []
    place: SourceLine | None = None
    stack: list[str] = []
    # Why the callers, line or stack are missing, and how to record them.
    hint: str = ""


def kernel_details(data: ProfileData, label: int) -> Details:
    kernel = data.kernels.loc[label]
    facts = {
        tr("Duration"): format_ns(kernel.duration_ns),
        **start_fact(data, kernel.start_ns),
        tr("Type"): kernel.type,
        tr("Core"): kernel.core,
        tr("Blocks"): None if pd.isna(kernel.block_count) else kernel.block_count or None,
        tr("Step"): kernel.step,
        tr("Category"): kernel.category,
        tr("Layer"): kernel.layer,
        tr("Inputs"): _tensors(kernel.input_shapes, kernel.input_types, kernel.input_formats),
        tr("Outputs"): _tensors(kernel.output_shapes, kernel.output_types, kernel.output_formats),
    }
    for collective in data.collectives[data.collectives.kernel.isin([label])].itertuples():
        facts[tr("Size")] = format_bytes(collective.size_bytes)
        facts[tr("Transfer")] = format_ns(collective.transfer_ns)
        facts[tr("Waiting")] = format_ns(collective.waiting_ns)
    if kernel.op in data.ops.index and pd.notna(kernel.start_ns):
        facts[tr("After launch")] = format_ns(kernel.start_ns - data.ops.start_ns[kernel.op])
    details = Details(_title(kernel["name"]), known(facts))
    details.pipes, details.reading = counters(data, data.kernels.loc[[label]])
    details.other_counters = " · ".join(_other_counters(kernel))
    return with_origin(details, data, kernel.op)


def op_details(data: ProfileData, label: int) -> Details:
    op = data.ops.loc[label]
    allocated = data.allocations.size_bytes[data.allocations.op.isin([label])].sum()
    facts = {
        tr("Host time"): format_ns(op.duration_ns),
        tr("Self time"): format_ns(op.self_ns),
        tr("Device time"): None if data.on_cpu else format_ns(op.device_ns),
        tr("Allocated"): format_bytes(allocated) if allocated else None,
        **start_fact(data, op.start_ns),
        tr("Step"): op.step,
        tr("Category"): op.category,
        tr("Layer"): op.layer,
        tr("Inputs"): _tensors(op.input_shapes, op.input_types),
    }
    details = with_origin(Details(_title(op["name"]), known(facts)), data, label)
    details.callers = details.callers[:-1]
    return details


def start_fact(data: ProfileData, start_ns: int) -> dict[str, str]:
    """A table's `start_ns`, as the timeline's ruler has it."""
    return {tr("Start"): format_moment(start_ns - data.zero_ns)}


def with_line(details: Details, data: ProfileData, place: str) -> None:
    """Add the line of a pause between operators. `place` is the pause's name, a `file:line`."""
    if found := file_and_line(place):
        details.place = _place(data, *found)
    details.hint = tr("No operator ran meanwhile.")


def _place(data: ProfileData, file: str, line: int) -> SourceLine:
    return SourceLine(file, line, clipped(code_at(data.sources, file, line), 300))


def with_origin(details: Details, data: ProfileData, op: Any) -> Details:
    """Add where in the program an operator was called."""
    chain: list[int] = []
    while pd.notna(op) and op in data.ops.index and len(chain) < _MOST_FRAMES:
        chain.append(op)
        op = data.ops.parent[op]
    if not chain:
        details.hint = _NO_TRACE if data.events.empty else _NO_LAUNCH
        return details
    ops = data.ops.loc[chain]
    names = groupby(_title(name).removeprefix(AUTOGRAD) for name in ops["name"][::-1])
    details.callers = [name for name, _ in names if not name.startswith(STEP_RANGE)]
    details.scope = clipped(" · ".join(ops[["phase", "module"]].iloc[0].dropna()), 300)
    for file, line in ops[["file", "line"]].dropna().head(1).itertuples(index=False):
        details.place = _place(data, file, int(line))
    for stack in ops["stack"].dropna().head(1):
        details.stack = [clipped(frame, 300) for frame in stack.splitlines()[:_MOST_FRAMES]]
    if not (details.place or details.stack or data.info["options"].get("lines")):
        details.hint = prose(
            tr("Its line and stack were not recorded."), remedy("lines", data.info)
        )
    return details


def why_no_operators(data: ProfileData) -> str:
    if data.info["live"] or data.kernels.empty:
        return tr("No PyTorch operator was recorded.")
    return tr(
        "The capture holds no PyTorch operators: record with ProfilerActivity.CPU and "
        "with_stack=True, and keep the trace in the folder."
    )


def counters(data: ProfileData, kernels: pd.DataFrame) -> tuple[list[Pipe], str]:
    """The pipe ratios of some kernels, and what they mean."""
    if data.info["backend"] != "npu" or kernels.is_communication.all():
        return [], ""
    if kernels.core.isin(["AI_CPU"]).all():
        return [], _AI_CPU
    used = pipes.pipe_use(kernels)
    if not used:
        if pipes.pipe_use(data.kernels):
            return [], tr("No pipe ratios were recorded for it.")
        return [], prose(tr("No pipe ratios were recorded."), remedy("counters", data.info))
    shown = [Pipe(p.label, p.share, format_share(p.share), p.activity) for p in used]
    return shown, pipes.reading(used, float(kernels.duration_ns.mean()))


# Those of the default metric group. The others go by the vendor's names.
_COUNTER_WORDS = {
    "aic icache miss": tr("aic icache miss"),
    "aiv icache miss": tr("aiv icache miss"),
    "cube utilization": tr("cube utilization"),
    "l2 hit": tr("l2 hit"),
    "l2 victim": tr("l2 victim"),
}


def _other_counters(kernel: pd.Series) -> list[str]:
    """Whatever the metric group recorded besides pipe times."""
    found = []
    for name, value in kernel.filter(regex=r"^(aic|aiv|l2|cube|memory)_").dropna().items():
        if value and not (name.endswith(("_ns", "_cycles")) or pipes.is_pipe_ratio(name)):
            text = format_share(value) if name.endswith("_ratio") else f"{value:,.6g}"
            words = name.removesuffix("_ratio").replace("_", " ")
            found.append(f"{_COUNTER_WORDS.get(words, words)} {text}")
    return found


def known(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """The facts whose values are known, as text."""
    texts = {name: str(value) for name, value in facts.items() if not pd.isna(value)}
    return [(name, clipped(text, 400)) for name, text in texts.items() if text not in ("", UNKNOWN)]


def _title(name: Any) -> str:
    return tr("(unnamed)") if pd.isna(name) else clipped(name, 400)


def _tensors(*columns: Any) -> str:
    """`32,64;64` and `FLOAT;FLOAT` give `32×64 FLOAT, 64 FLOAT`."""
    lists = [text.split(";") for text in columns if isinstance(text, str)]
    parts_of_each = zip_longest(*lists, fillvalue="")
    tensors = (" ".join(filter(None, map(str.strip, p))).replace(",", "×") for p in parts_of_each)
    return ", ".join(filter(None, tensors))
