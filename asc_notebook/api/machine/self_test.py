"""Profiles a known workload on the NPU and checks the result, from the driver to the tables."""

import platform
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import pandas as pd

from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, format_ns, listed
from asc_notebook.hardware.installation import package_version
from asc_notebook.record.ascend import known_workload as known
from asc_notebook.record.options import RecordOptions
from asc_notebook.record.target import choose_target
from asc_notebook.tables.problems import Problem, Problems
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.plain_text import aligned, notice_lines

_STEPS = 3
_MATMULS = 2 * _STEPS
# The host's and the device's clocks are aligned to within some tens of microseconds.
_CLOCK_TOLERANCE_NS = 200_000


class Check(NamedTuple):
    name: str
    # Only what some chips cannot record may be absent without failing.
    result: Literal["ok", "FAILED", "absent"]
    # What was seen, in words.
    found: str


class SelfTest(NamedTuple):
    device: str
    checks: list[Check]
    problems: list[Problem]

    @property
    def passed(self) -> bool:
        return all(check.result != "FAILED" for check in self.checks)

    def text(self) -> str:
        message = tr("Self-test of asc_notebook {version} on {device}, Python {python}, {machine}")
        host = {"python": platform.python_version(), "machine": platform.machine()}
        version = package_version("asc_notebook")
        heading = message.format(version=version, device=self.device, **host)
        notices = [Notice(problem.severity, problem.message) for problem in self.problems]
        failed = tr("The self-test FAILED. Please paste all of this into a bug report.")
        outcome = tr("The self-test passed.") if self.passed else failed
        return "\n".join([heading, aligned(self.checks), *notice_lines(notices), outcome])

    def document(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "passed": self.passed,
            "checks": [check._asdict() for check in self.checks],
            "problems": [problem._asdict() for problem in self.problems],
        }


def self_test(device: str = "npu") -> SelfTest:
    """Raises RecordingError if there is no NPU to test."""
    if not re.fullmatch(r"npu(:\d{1,4})?", device):
        message = tr("The self-test runs on npu or npu:N, not on {device!r}.")
        raise RecordingError(message.format(device=device))
    target = choose_target(device, Problems())
    label = f"{target} ({target.described()['chip']})"
    options = RecordOptions(device=str(target), warmup=2, repeat=_STEPS, l2_cache=True, gc=True)
    try:
        step = known.known_step(target)
        recording = CodeRecording(options)
        recording.run(step)
    except RuntimeError as error:
        found = prose(str(error).strip().split("\n")[0], *getattr(error, "__notes__", ()))
        return SelfTest(label, [Check("recording", "FAILED", found)], [])
    assert recording.result is not None
    problems = Problems()
    problems.extend_from(recording.result.problems)
    return SelfTest(label, list(check_profile(recording.result)), list(problems))


def _check(name: str, holds: object, message: str, **figures: object) -> Check:
    return Check(name, "ok" if holds else "FAILED", message.format(steps=_STEPS, **figures))


def _optional(name: str, rows: pd.Series, message: str) -> Check:
    return Check(name, "ok" if rows.any() else "absent", message.format(count=rows.sum()))


def check_profile(profile: Profile) -> Iterator[Check]:
    """Each step of the known workload has one matmul forward and one backward."""
    ops, kernels = profile.ops, profile.kernels
    forward = ops[(ops.name == "aten::mm") & (ops.phase == "forward")]
    shapes = forward.input_shapes.dropna().unique().tolist()
    holds = len(forward) == _STEPS and shapes == [known.INPUT_SHAPES]
    found = tr("{count} of {steps} forward aten::mm, with shapes {shapes}")
    yield _check(
        "operators", holds, found, count=len(forward), shapes=listed(shapes) or tr("unknown")
    )
    busy = (profile.steps.compute_ns.fillna(0) > 0).sum()
    yield _check("steps", busy == _STEPS, tr("{busy} of {steps} with device time"), busy=busy)

    matmuls = kernels[kernels.type.astype("string").str.contains("matmul", case=False, na=False)]
    holds = len(matmuls) == _MATMULS and (matmuls.duration_ns > 0).all()
    found = tr("{count} of {expected} matmuls among {kernels} kernels, median {time}")
    counts = {"count": len(matmuls), "expected": _MATMULS, "kernels": len(kernels)}
    yield _check("kernels", holds, found, **counts, time=format_ns(matmuls.duration_ns.median()))
    callers = ops.reindex([_enclosing(ops, op, "aten::mm") for op in matmuls.op])
    linked, unlinked = callers.name.notna().sum(), kernels.op.isna().sum()
    phases = callers.phase.value_counts()
    holds = phases.get("forward") == phases.get("backward") == _STEPS and not unlinked
    found = tr("{linked} matmuls under aten::mm; {unlinked} kernels without an operator")
    yield _check("links", holds, found, linked=linked, unlinked=unlinked)
    lead_ns = (matmuls.start_ns.array - callers.start_ns.astype("Int64").array).min()
    holds = pd.notna(lead_ns) and lead_ns > -_CLOCK_TOLERANCE_NS
    found = tr("the quickest matmul starts {time} after its operator")
    yield _check("clocks", holds, found, time=format_ns(lead_ns))
    on_line = (callers.line == known.MATMUL_LINE).sum()
    found = tr("{count} matmuls on the line of torch.mm")
    yield _check("lines", on_line == _MATMULS, found, count=on_line)
    in_module = (ops.module.reindex(kernels.op.dropna()) == known.MODULE).sum()
    found = tr("{count} kernels in the module")
    yield _check("modules", in_module >= _MATMULS, found, count=in_module)

    blocks = (profile.allocations.size_bytes >= known.BLOCK_BYTES).sum()
    peak = profile.summary()["peak_allocated_bytes"]
    holds = blocks >= _STEPS and pd.notna(peak) and peak >= known.BLOCK_BYTES
    found = tr("{count} of {steps} blocks of {size}; peak {peak}")
    sizes = {"size": format_bytes(known.BLOCK_BYTES), "peak": format_bytes(peak)}
    yield _check("memory", holds, found, count=blocks, **sizes)
    on_cube = (matmuls.reindex(columns=["aic_mac_ratio"]).aic_mac_ratio > 0).sum()
    found = tr("{count} matmuls with a busy cube unit")
    yield _check("counters", on_cube == _MATMULS, found, count=on_cube)
    ranges = (ops.name == known.RANGE).sum()
    found = tr("{count} of {steps} record_function ranges")
    yield _check("ranges", ranges == _STEPS, found, count=ranges)
    yield _optional("mstx", ops.name == known.MSTX_RANGE, tr("{count} ranges"))
    rates = kernels.reindex(columns=["l2_hit_ratio", "l2_victim_ratio"])
    yield _optional("L2 cache", rates.notna().any(axis=1), tr("{count} kernels with rates"))
    is_hbm = profile.counters.name.astype("string").str.startswith("HBM ")
    yield _optional("HBM", is_hbm, tr("{count} bandwidth samples"))


def _enclosing(ops: pd.DataFrame, op: int, name: str) -> int:
    """The nearest operator of that name at or above `op`, or -1."""
    while pd.notna(op) and ops.name[op] != name:
        op = ops.parent[op]
    return -1 if pd.isna(op) else op
