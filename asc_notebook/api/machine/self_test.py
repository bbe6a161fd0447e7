"""Profiles a known workload on the NPU and checks the result, from the driver to the tables."""

import platform
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import pandas as pd

from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_bytes, format_ns, listed
from asc_notebook.hardware.installation import package_version
from asc_notebook.record.ascend import known_workload as known
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.target import choose_target
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.views.core.plain_text import aligned

_STEPS = 3
# The host's and the device's clocks are aligned to within some tens of microseconds.
_CLOCK_TOLERANCE_NS = 200_000


class Check(NamedTuple):
    name: str
    # Only what some chips cannot record may be absent without failing.
    result: Literal["ok", "FAILED", "absent"]
    found: str


class SelfTest(NamedTuple):
    device: str
    checks: list[Check]
    problems: list[Problem]

    @property
    def passed(self) -> bool:
        return all(check.result != "FAILED" for check in self.checks)

    def text(self) -> str:
        failed = tr("FAILED. Please paste all of this into a bug report.")
        lines = [
            tr(
                "Self-test of asc_notebook {package_version} on {device}, Python {python_version}, "
                "{machine}"
            ).format(
                package_version=package_version("asc_notebook"),
                device=self.device,
                python_version=platform.python_version(),
                machine=platform.machine(),
            ),
            aligned(self.checks),
            *(f"{problem.severity.capitalize()}: {problem.message}" for problem in self.problems),
            f"The self-test {'passed.' if self.passed else failed}",
        ]
        return "\n".join(lines)


def self_test(device: str = "npu") -> SelfTest:
    """Raises RecordingError if there is no NPU to test."""
    if not re.fullmatch(r"npu(:\d{1,4})?", device):
        raise RecordingError(
            tr("The self-test runs on npu or npu:N, not on {device!r}.").format(device=device)
        )
    target = choose_target(device, Problems())
    label = f"{target} ({target.described()['chip']})"
    options = RecordOptions(device=str(target), repeat=_STEPS, l2_cache=True, gc=True)
    try:
        step = known.known_step(target)
        recording = CodeRecording(options)
        recording.run(step, warmup=2)
    except RuntimeError as error:
        found = " ".join([str(error).strip().split("\n")[0], *getattr(error, "__notes__", ())])
        return SelfTest(label, [Check("recording", "FAILED", found)], [])
    assert recording.result is not None
    problems = Problems()
    problems.extend_from(recording.result.problems)
    return SelfTest(label, list(check_profile(recording.result)), list(problems))


def check_profile(profile: Profile) -> Iterator[Check]:
    def check(name: str, holds: object, found: str) -> Check:
        return Check(name, "ok" if holds else "FAILED", found)

    def optional(name: str, count: int, noun: str) -> Check:
        return Check(name, "ok" if count else "absent", f"{count} {noun}")

    ops, kernels = profile.ops, profile.kernels
    forward = ops[(ops.name == "aten::mm") & (ops.phase == "forward")]
    shapes = forward.input_shapes.dropna().unique().tolist()
    yield check(
        "operators",
        len(forward) == _STEPS and shapes == [known.INPUT_SHAPES],
        tr("{count} of {steps} forward aten::mm, with shapes {shapes}").format(
            count=len(forward), steps=_STEPS, shapes=listed(shapes) or "unknown"
        ),
    )
    busy = int((profile.steps.compute_ns.fillna(0) > 0).sum())
    yield check(
        "steps",
        busy == _STEPS,
        tr("{busy} of {steps} with device time").format(busy=busy, steps=_STEPS),
    )

    matmuls = kernels[kernels.type.astype("string").str.contains("matmul", case=False, na=False)]
    yield check(
        "kernels",
        len(matmuls) == 2 * _STEPS and (matmuls.duration_ns > 0).all(),
        tr("{count} of {value} matmuls among {count2} kernels, median {time}").format(
            count=len(matmuls),
            value=2 * _STEPS,
            count2=len(kernels),
            time=format_ns(matmuls.duration_ns.median()),
        ),
    )
    callers = ops.reindex([_enclosing(ops, op, "aten::mm") for op in matmuls.op])
    linked, unlinked = int(callers.name.notna().sum()), int(kernels.op.isna().sum())
    phases = callers.phase.value_counts()
    yield check(
        "links",
        phases.get("forward") == phases.get("backward") == _STEPS and not unlinked,
        tr("{linked} matmuls under aten::mm; {unlinked} kernels without an operator").format(
            linked=linked, unlinked=unlinked
        ),
    )
    lead_ns = (matmuls.start_ns.array - callers.start_ns.astype("Int64").array).min()
    yield check(
        "clocks",
        pd.notna(lead_ns) and lead_ns > -_CLOCK_TOLERANCE_NS,
        tr("the quickest matmul starts {lead} after its operator").format(lead=format_ns(lead_ns)),
    )
    on_line = int((callers.line == known.MATMUL_LINE).sum())
    yield check(
        "lines",
        on_line == 2 * _STEPS,
        tr("{on_line} matmuls on the line of torch.mm").format(on_line=on_line),
    )
    in_module = int((ops.module.reindex(kernels.op.dropna()) == known.MODULE).sum())
    yield check(
        "modules",
        in_module >= 2 * _STEPS,
        tr("{in_module} kernels in the module").format(in_module=in_module),
    )

    blocks = int((profile.allocations.size_bytes >= known.BLOCK_BYTES).sum())
    peak = profile.summary()["peak_allocated_bytes"]
    yield check(
        "memory",
        blocks >= _STEPS and pd.notna(peak) and peak >= known.BLOCK_BYTES,
        tr("{blocks} of {steps} blocks of {size}; peak {size2}").format(
            blocks=blocks,
            steps=_STEPS,
            size=format_bytes(known.BLOCK_BYTES),
            size2=format_bytes(peak),
        ),
    )
    on_cube = int((matmuls.reindex(columns=["aic_mac_ratio"]).aic_mac_ratio > 0).sum())
    yield check(
        "counters",
        on_cube == 2 * _STEPS,
        tr("{on_cube} matmuls with a busy cube unit").format(on_cube=on_cube),
    )
    ranges = int((ops.name == known.RANGE).sum())
    yield check(
        "ranges",
        ranges == _STEPS,
        tr("{ranges} of {steps} record_function ranges").format(ranges=ranges, steps=_STEPS),
    )
    yield optional("mstx", int((ops.name == known.MSTX_RANGE).sum()), "ranges")
    rates = kernels.reindex(columns=["l2_hit_ratio", "l2_victim_ratio"])
    yield optional("L2 cache", int(rates.notna().any(axis=1).sum()), tr("kernels with rates"))
    is_hbm = profile.counters.name.astype("string").str.startswith("HBM ")
    yield optional("HBM", int(is_hbm.sum()), "bandwidth samples")


def _enclosing(ops: pd.DataFrame, op: int, name: str) -> int:
    """The nearest operator of that name at or above `op`, or -1."""
    while pd.notna(op) and ops.name[op] != name:
        op = ops.parent[op]
    return -1 if pd.isna(op) else op
