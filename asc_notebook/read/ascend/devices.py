"""The device column of the vendor's tables."""

from collections import Counter

import pandas as pd

from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.decode.numbers import whole_number
from asc_notebook.read.reading import Reading


def keep_one_device(
    table: CsvTable,
    reading: Reading,
    *,
    decisive: bool = False,
    allocators: pd.Series | None = None,
) -> None:
    """Drop the rows of other devices. Only a decisive table refuses a device that it lacks."""
    codes, labels = pd.factorize(table.text("Device_id", "Device Type", "Device"))
    ids = [whole_number(label.upper().removeprefix("NPU:").removesuffix(".0")) for label in labels]
    devices = pd.Series(pd.array(ids, "Int64").take(codes, allow_fill=True))
    if decisive or reading.device is None:
        counts = devices.value_counts().items()
        reading.choose_device(Counter({int(device): count for device, count in counts}), table.file)
    table.keep(~reading.is_foreign(devices, allocators).to_numpy(bool))
