"""The device column of the vendor's tables."""

from collections import Counter

from asc_notebook.read.context import Reading
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.decode.numbers import whole_number
from asc_notebook.tables import coded


def keep_one_device(table: CsvTable, reading: Reading, *, decisive: bool = False) -> None:
    """Drop the rows of other devices. Only a decisive table refuses a device that it lacks."""

    def number(label: str) -> int | None:
        return whole_number(label.upper().removeprefix("NPU:").removesuffix(".0"))

    labels = table.text("Device_id", "Device Type", "Device").astype("category")
    counts: Counter[int] = Counter()
    for label, count in labels.value_counts().items():
        if (device := number(label)) is not None:
            counts[device] += count
    if decisive or reading.device is None:
        reading.choose_device(counts, table.file)
    table.keep(~coded.where(labels, lambda label: number(label) not in (None, reading.device)))
