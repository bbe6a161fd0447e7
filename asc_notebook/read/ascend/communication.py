"""`communication.json`: how much of each collective was transfer."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.read.decode.json_document import as_object, may_be_json, read_object
from asc_notebook.read.decode.numbers import optional, scaled_to_integers, to_floats, whole_number
from asc_notebook.read.format_types import Content, FileFormat
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import COLLECTIVES

COLUMNS = ("name", "group", "step", "start_us", "elapsed_ms", "transit_ms", "transit_mb", "link_ms")
# SDMA is the sum of HCCS, PCIE and SIO, so these two cover every link once.
LINK_KINDS = ("SDMA", "RDMA")


def _recognise(file: Path, start: bytes) -> Content | None:
    is_found = may_be_json(file, start) and b'"Communication Time Info"' in start
    return Content(FORMAT) if is_found else None


def _read(file: Path, reading: Reading) -> pd.DataFrame:
    rows = [
        _row(step, label, as_object(detail))
        for step, kinds in read_object(file, reading).items()
        for calls in as_object(kinds).values()
        for label, detail in as_object(calls).items()
        if not label.startswith("Total")
    ]
    return collectives_table(pd.DataFrame(rows, columns=COLUMNS), file, reading)


def _with_details(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    """These rows replace those of a database, which name only each collective's group."""
    details = reading.joined(files, _read)
    return capture if details is None or details.empty else replace(capture, collectives=details)


def collectives_table(rows: pd.DataFrame, file: Path, reading: Reading) -> pd.DataFrame:
    """Return the table of collectives, given rows of COLUMNS in the vendor's units."""

    def scaled(column: str, scale: float) -> pd.arrays.IntegerArray:
        values = pd.to_numeric(rows[column], errors="coerce").to_numpy("float64", na_value=np.nan)
        if count := int((np.isnan(values) & rows[column].notna()).sum()):
            lost = counted(count, "unreadable value", "unreadable values")
            reading.problems.warning(tr("{values} became NA.").format(values=lost), file)
        return optional(scaled_to_integers(values, scale))

    elapsed, transfer = scaled("elapsed_ms", 1e6), scaled("transit_ms", 1e6)
    # pandas cannot clip at integers that have gaps.
    longest = pd.Series(elapsed).fillna(np.iinfo("int64").max)
    on_links = pd.Series(scaled("link_ms", 1e6)).clip(upper=longest).array
    unstated = ((transfer == 0) & (on_links > 0)).fillna(False).to_numpy(bool)
    if unstated.any():
        transfer[unstated] = on_links[unstated]
        message = tr(
            "The transit time of {collectives} is recorded as zero, though data moved. The time of "
            "their links is used instead."
        )
        calls = counted(int(unstated.sum()), "collective", "collectives")
        reading.problems.info(message.format(collectives=calls), file)
    steps = [whole_number(str(step).removeprefix("step")) for step in rows.step]
    columns = {
        "name": rows.name,
        "group": rows.group,
        "step": pd.array(steps, dtype="Int64"),
        "start_ns": scaled("start_us", 1000),
        "duration_ns": elapsed,
        "transit_bytes": scaled("transit_mb", 1e6),
        "transfer_ns": transfer,
        "waiting_ns": pd.Series(elapsed - transfer, index=rows.index).clip(lower=0),
    }
    return COLLECTIVES.conform(pd.DataFrame(columns))


def _row(step: str, label: str, detail: dict[str, Any]) -> tuple[Any, ...]:
    """Return one collective as a row of COLUMNS, with its figures as text."""
    name, _, group = label.partition("@")
    time = as_object(detail.get("Communication Time Info"))
    links = as_object(detail.get("Communication Bandwidth Info"))

    def of_links(key: str, combine: Callable[[list[float]], float]) -> float | None:
        values = [as_object(links.get(kind)).get(key) for kind in LINK_KINDS]
        numbers = to_floats(pa.array([str(value) for value in values]))
        known = numbers[~np.isnan(numbers)].tolist()
        return combine(known) if known else None

    figures = [time.get(k) for k in ("Start Timestamp(us)", "Elapse Time(ms)", "Transit Time(ms)")]
    figures += [of_links("Transit Size(MB)", sum), of_links("Transit Time(ms)", max)]
    return name, group or None, step, *(None if f is None else str(f) for f in figures)


FORMAT = FileFormat("communication", tr("list of collectives"), _with_details, recognise=_recognise)
