"""`devices()`, and the report and the plots of `%npuinfo` and `asc-notebook info`."""

import warnings
from typing import Any

import pandas as pd

from asc_notebook.hardware import smi
from asc_notebook.hardware.survey import take_survey
from asc_notebook.hardware.watch import Watch
from asc_notebook.record import torch_devices


def devices() -> pd.DataFrame:
    """List the Ascend chips, as `npu-smi` sees them now. It opens no device and needs no PyTorch.

    Returns:
        A row per chip, or none without an NPU: `npu`, `chip`, `name`, `health`, `power_w`,
        `temperature_c`, `utilization` (0 to 1), `memory_used_bytes`, `memory_total_bytes`,
        `idle`, `device` (the N of `npu:N`), `bus_id` and `processes`.

    Example:
        >>> chips = an.devices()
        >>> free = chips.device[chips.idle].tolist()
    """
    chips = smi.read_chips()
    if chips.failure:
        warnings.warn(f"{chips.failure}\n{chips.unread_output}".strip(), stacklevel=2)
    return smi.chip_table(chips.rows)


class MachineReport:
    """The chips, the versions and the faults of this host, as they are when it is created."""

    def __init__(self) -> None:
        self._survey = take_survey(torch_devices.ask())

    def bundle(self) -> dict[str, str]:
        from asc_notebook.views.machine.report import survey_bundle

        return survey_bundle(self._survey)

    def text(self) -> str:
        from asc_notebook.views.machine.report import survey_text

        return survey_text(self._survey)

    def document(self) -> dict[str, Any]:
        survey = self._survey
        return {
            "verdict": survey.verdict,
            "backend": survey.backend,
            "versions": survey.versions,
            "faults": [fault._asdict() for fault in survey.faults],
            "chips": survey.chips.to_dict("records"),
            "topology": survey.topology,
            "unread_output": survey.unread_output or None,
        }


class LivePlots:
    """Plots of the chips that update while other cells run. Starting anew stops the last ones."""

    _watch: Watch | None = None

    def start(self, duration_s: float) -> bool:
        """Display the plots. Return False if there is no chip to plot."""
        # ipywidgets is slow to import, and most sessions never need it here.
        from asc_notebook.views.machine.watch import show_watch

        if not (chips := smi.read_chips().rows):
            return False
        if self._watch:
            self._watch.stop()
        self._watch = Watch(chips, duration_s)
        show_watch(self._watch)
        return True
