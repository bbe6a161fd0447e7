"""Everything that `%npuinfo` reports."""

from dataclasses import dataclass

import pandas as pd

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted
from asc_notebook.hardware import installation, smi
from asc_notebook.hardware.faults import Fault, Framework, diagnose
from asc_notebook.hardware.smi_text import Topology


@dataclass
class Survey:
    chips: pd.DataFrame
    topology: Topology | None
    versions: dict[str, str | None]
    faults: list[Fault]
    # What `--device auto` measures: npu, cuda, cpu, or None if nothing can be recorded.
    backend: str | None
    verdict: str
    # What npu-smi printed, if that could not be read.
    unread_output: str


def take_survey(framework: Framework) -> Survey:
    chips = smi.read_chips()
    versions = {
        "torch": installation.package_version("torch"),
        "torch_npu": installation.package_version("torch_npu"),
        "cann": installation.cann_version(),
        "driver": installation.driver_version(),
        "npu_smi": chips.smi_version,
    }
    faults = diagnose(chips, framework)
    backend = None
    if versions["torch"] and not framework.import_error:
        backend = "npu" if framework.npu_count else "cuda" if framework.cuda_count else "cpu"
    return Survey(
        chips=smi.chip_table(chips.rows),
        topology=smi.read_topology() if len(chips.rows) > 1 else None,
        versions=versions,
        faults=faults,
        backend=backend,
        verdict=prose(_found(chips, framework), _used(backend, faults, framework)),
        unread_output=chips.unread_output,
    )


def _found(chips: smi.Chips, framework: Framework) -> str:
    """The sentences on how many chips there are, and how many of them PyTorch sees."""
    count, seen = len(chips.rows), framework.npu_count
    if count:
        sentence = tr("This machine has {chips}; PyTorch sees {seen}.")
        if count == seen:
            sentence = tr("This machine has {chips}.")
        elif not seen:
            sentence = tr("This machine has {chips}; PyTorch sees none.")
        return sentence.format(chips=counted(count, "NPU chip", "NPU chips"), seen=seen)
    if seen:
        why = "" if chips.failure else tr("npu-smi, which gives their state, is not installed.")
        return prose(tr("PyTorch sees {npus}.").format(npus=counted(seen, "NPU", "NPUs")), why)
    if chips.failure or installation.device_files():
        return tr("An NPU driver is installed, but its chips could not be listed.")
    return tr("No NPU was found.")


def _used(backend: str | None, faults: list[Fault], framework: Framework) -> str:
    """The sentence on what a profile will measure."""
    if framework.import_error:
        return tr("PyTorch cannot be imported, so nothing can be recorded; loading captures works.")
    if backend is None:
        return tr("PyTorch is not installed, so nothing can be recorded; loading captures works.")
    if backend == "cpu":
        return tr("Profiles will measure the CPU.")
    if backend == "cuda":
        return tr("Profiles will measure the CUDA device.")
    if any(fault.severity == "error" for fault in faults):
        return tr("Profiling needs the fix below.")
    return tr("Profiles will measure the current NPU.")
