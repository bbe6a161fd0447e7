"""Asks `npu-smi` about the chips."""

import subprocess
from dataclasses import asdict, dataclass, field

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.hardware import smi_text
from asc_notebook.hardware.installation import find_npu_smi
from asc_notebook.hardware.smi_text import Chip, Topology
from asc_notebook.hardware.visible_devices import devices_in_use, visible_devices

TIMEOUT_S = 30
# The driver holds up to 3.5 GiB of an unused chip. Beyond that there is a process, even where
# npu-smi cannot list it, as from inside another container.
_DRIVER_BYTES, _DRIVER_SHARE = 4 * 2**30, 0.08
_COLUMNS = {
    "npu": "int64",
    "chip": "int64",
    "name": "string",
    "health": "string",
    "power_w": "Float64",
    "temperature_c": "Float64",
    "utilization": "Float64",
    "memory_used_bytes": "Int64",
    "memory_total_bytes": "Int64",
    "idle": "boolean",
    "device": "Int64",
    "bus_id": "string",
    "processes": "object",
}


@dataclass
class Chips:
    """What `npu-smi info` says. All is empty if the program is not installed."""

    rows: list[Chip] = field(default_factory=list)
    smi_version: str | None = None
    # Why there are no rows although npu-smi is installed, and what it printed instead.
    failure: str | None = None
    unread_output: str = ""


def read_chips() -> Chips:
    if find_npu_smi() is None:
        return Chips()
    text, failure = _ask()
    if failure:
        return Chips(failure=failure, unread_output=text)
    version = smi_text.read_version(text)
    try:
        return Chips(smi_text.read_chips(text), version)
    except smi_text.UnknownLayoutError:
        return Chips([], version, tr("npu-smi printed a layout that is not known here."), text)


def read_topology() -> Topology | None:
    text, failure = _ask("-t", "topo")
    return None if failure else smi_text.read_topology(text)


def chip_table(chips: list[Chip]) -> pd.DataFrame:
    numbers = _torch_numbers() if chips else {}
    rows = [
        asdict(chip)
        | {
            "idle": _is_idle(chip),
            "device": numbers.get((chip.npu, chip.chip)),
            "processes": None if chip.processes is None else [p._asdict() for p in chip.processes],
        }
        for chip in chips
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def host_numbers() -> dict[tuple[int, int], int]:
    """Map each (npu, chip) to the number that CANN knows it by: npu-smi's Chip Logic ID."""
    text, failure = _ask("-m")
    return {} if failure else smi_text.read_logical_ids(text)


def _torch_numbers() -> dict[tuple[int, int], int]:
    """The N of `npu:N` for each chip that this process can use."""
    numbers = host_numbers()
    visible = devices_in_use() or visible_devices(len(numbers))
    if visible is None:
        return numbers
    return {chip: visible.index(number) for chip, number in numbers.items() if number in visible}


def _is_idle(chip: Chip) -> bool | None:
    """Whether nobody uses the chip, or None if npu-smi's figures do not say."""
    used, total = chip.memory_used_bytes, chip.memory_total_bytes
    if chip.processes or chip.utilization:
        return False
    if used is None or total is None:
        return None
    if used > max(_DRIVER_BYTES, _DRIVER_SHARE * total):
        return False
    return None if chip.utilization is None else True


def _ask(*arguments: str) -> tuple[str, str | None]:
    """What `npu-smi info` prints, and a sentence on why it failed, if it did."""
    if (program := find_npu_smi()) is None:
        return "", None
    try:
        finished = subprocess.run(
            [program, "info", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=TIMEOUT_S,
            # Interrupting a cell signals the kernel's whole group, and would end a live reading.
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        failure = tr("npu-smi gave no answer in {seconds} s; the driver may hang.")
        return "", failure.format(seconds=TIMEOUT_S)
    except OSError as error:
        failure = tr("{program} cannot be run: {reason}.")
        return "", failure.format(program=program, reason=error.strerror)
    failure = tr("npu-smi failed with status {status}.").format(status=finished.returncode)
    return finished.stdout, failure if finished.returncode else None
