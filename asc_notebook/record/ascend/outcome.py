"""Parses a recording and judges it by its files, since torch_npu marks even a failure as done."""

import json
import mmap
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.errors import RecordingError
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import listed
from asc_notebook.hardware.visible_devices import host_number
from asc_notebook.record.ascend import parser_process
from asc_notebook.record.ascend.vendor_errors import errors_in, profiler_said, quoted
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
    """Parse the capture, report what it lacks, and return the folder that it is now in.

    A failed capture is moved out of the recording's temporary folder, unless the caller is going to
    move it to `keep_in`.
    """
    complaints = Complaints.read(capture)
    said = profiler_said(complaints.printed + parser_process.parse_with_torch_npu(capture))
    if not (capture / parser_process.TRACE).is_file():
        raise RecordingError(prose(tr("torch_npu could not parse the capture."), said))
    if not (capture / "FRAMEWORK" / "torch.op_range").exists():
        failure = tr(
            "torch_npu recorded no operator. That happens once after a profiler of your own was "
            "stopped during its warm-up steps, so run the code again."
        )
    elif (capture / parser_process.OUTPUT / "kernel_details.csv").is_file():
        if said:
            problems.warning(prose(tr("Part of the capture may be missing."), said))
        return capture
    elif _was_exported(capture) and not _launched_work(capture):
        message = tr(
            "The code launched nothing on the NPU. Tensors are never moved for you: put the model "
            "and its inputs there with .npu(), or choose the device cpu."
        )
        problems.warning(prose(message, said))
        return capture
    else:
        failure = prose(
            tr("The NPU's side of the capture is missing."),
            said,
            quoted(tr("CANN's log said: {quotes}"), errors_in(complaints.logged)),
            tr("If the code ran on another NPU, choose it with --device npu:N."),
            tr("CANN's own log is in {folder}.").format(folder=complaints.log_folder),
        )
    if keep_in is None:
        keep_in = Path(tempfile.mkdtemp(prefix="asc_notebook_failed_"))
        capture = Path(shutil.move(capture, keep_in))
    kept = tr("The raw data is kept in {folder}.").format(folder=keep_in / capture.name)
    problems.error(prose(failure, kept))
    return capture


def measured_device(capture: Path, target: Target, problems: Problems) -> int | None:
    """The target's number in the capture, which uses the host's numbering. None if unknown."""
    folders = capture.glob("PROF_*/device_[0-9]*")
    devices = sorted({int(folder.name.removeprefix("device_")) for folder in folders})
    # An older CANN does not translate to the host's numbers, so a lone device is taken as it is.
    device = devices[0] if len(devices) == 1 else host_number(target.index or 0)
    if devices and device not in devices:
        return None
    if others := [other for other in devices if other != device]:
        message = tr(
            "The code also opened NPU {numbers} of this host, whose work is left out. Choose the "
            "device with --device npu:N."
        )
        problems.warning(message.format(numbers=listed(others)))
    return device


def _was_exported(capture: Path) -> bool:
    return any(
        any(run.glob(f"{parser_process.CANN_OUTPUT}/*"))
        for run in parser_process.cann_runs(capture)
    )


def _launched_work(capture: Path) -> bool:
    """Whether the trace holds a call of a CANN operator. Each is a host range named after it."""
    trace = capture / parser_process.TRACE
    if not trace.stat().st_size:
        return False
    with trace.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return any(text.find(sign) >= 0 for sign in (b'"aclnn', b"@aclop", b'"Enqueue@'))
