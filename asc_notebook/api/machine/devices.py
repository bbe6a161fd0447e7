"""`devices()`, and the survey behind `%npuinfo`."""

import warnings

import pandas as pd

from asc_notebook.hardware import smi
from asc_notebook.hardware.survey import Survey, take_survey
from asc_notebook.record import torch_devices


def devices() -> pd.DataFrame:
    """A row for each Ascend chip, as `npu-smi` sees it now. Without an NPU it has no rows.

    Columns: `npu, chip, name, health, power_w, temperature_c, utilization` (0 to 1),
    `memory_used_bytes, memory_total_bytes, idle`, `device` (the N of `npu:N`), `bus_id` and
    `processes`. It opens no device and does not need PyTorch.
    """
    chips = smi.read_chips()
    if chips.failure:
        warnings.warn(f"{chips.failure}\n{chips.unread_output}".strip(), stacklevel=2)
    return smi.chip_table(chips.rows)


def survey() -> Survey:
    return take_survey(torch_devices.ask())
