"""Parses a recording and judges it by its files, since torch_npu marks even a failure as done."""

import json
import mmap
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.hardware.visible_devices import host_number
from asc_notebook.record.ascend.parsing import (
    CANN_OUTPUT,
    OUTPUT,
    cann_runs,
    has_kernels,
    has_trace,
    parse_with_torch_npu,
)
from asc_notebook.record.ascend.vendor_errors import errors_in, quoted, sentences
from asc_notebook.record.target import Target
from asc_notebook.tables.problems import Problems

_COMPLAINTS_FILE = "asc_notebook_messages.json"


class Complaints(NamedTuple):
    """What torch_npu printed and CANN logged while recording. It stays with the raw data."""

    printed: list[str]
    logged: list[str]
    log_folder: str

    def write(self, capture: Path) -> None:
        (capture / _COMPLAINTS_FILE).write_bytes(json.dumps(self._asdict()).encode())

    @classmethod
    def read(cls, capture: Path) -> "Complaints":
        return cls(**json.loads((capture / _COMPLAINTS_FILE).read_bytes()))


def parse_recording(capture: Path, keep_in: Path | None, problems: Problems) -> Path:
    """Report what is missing, in the profiler's words. Return where the capture is now.

    A failed capture is moved out of the recording's temporary folder, unless it is to be kept.
    """
    complaints = Complaints.read(capture)
    said = quoted("The profiler", errors_in(complaints.printed + parse_with_torch_npu(capture)))
    if not has_trace(capture):
        raise RecordingError(sentences(tr("torch_npu could not parse the capture."), said))
    if not (capture / "FRAMEWORK" / "torch.op_range").exists():
        failure = tr(
            "torch_npu recorded no operator. That happens once after a profiler of your own was "
            "stopped during its warm-up steps, so run the code again."
        )
    elif has_kernels(capture):
        if said:
            problems.warning(tr("Part of the capture may be missing. {said}").format(said=said))
        return capture
    elif _was_exported(capture) and not _launched_work(capture):
        problems.warning(
            sentences(
                tr(
                    "The code launched nothing on the NPU. Tensors are never moved for you: put "
                    "the model and its inputs there with .npu(), or choose the device cpu."
                ),
                said,
            )
        )
        return capture
    else:
        logged = quoted("CANN's log", errors_in(complaints.logged))
        failure = sentences(
            tr("The NPU's side of the capture is missing."),
            said,
            logged,
            tr("If the code ran on another NPU, choose it with --device npu:N."),
            tr("CANN's own log is in {log_folder}.").format(log_folder=complaints.log_folder),
        )
    if keep_in is None:
        keep_in = Path(tempfile.mkdtemp(prefix="asc_notebook_failed_"))
        capture = Path(shutil.move(capture, keep_in))
    problems.error(
        tr("{failure} The raw data is kept in {keep_in}.").format(
            failure=failure, keep_in=keep_in / capture.name
        )
    )
    return capture


def measured_device(capture: Path, target: Target, problems: Problems) -> int | None:
    """The number that the target bears in the capture, which is the host's, if it can be told."""
    folders = capture.glob("PROF_*/device_[0-9]*")
    devices = sorted({int(folder.name.removeprefix("device_")) for folder in folders})
    # An older CANN does not translate, so our own number only decides among several.
    device = devices[0] if len(devices) == 1 else host_number(target.index or 0)
    if devices and device not in devices:
        return None
    if others := [other for other in devices if other != device]:
        problems.warning(
            tr(
                "The code also opened NPU {value} of this host, whose work is left out. Choose the "
                "device with --device npu:N."
            ).format(value=listed([*others]))
        )
    return device


def _was_exported(capture: Path) -> bool:
    return any(any(run.glob(f"{CANN_OUTPUT}/*")) for run in cann_runs(capture))


def _launched_work(capture: Path) -> bool:
    """torch_npu records each call of a CANN operator as a host range named after it."""
    trace = capture / OUTPUT / "trace_view.json"
    if not trace.stat().st_size:
        return False
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return any(text.find(sign) >= 0 for sign in (b'"aclnn', b"@aclop", b'"Enqueue@'))
