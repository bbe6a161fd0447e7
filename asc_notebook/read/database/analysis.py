"""`analysis.db`: the vendor's split of each step, and the detail of each collective."""

from pathlib import Path

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.read.ascend.communication import LINK_KINDS, collectives_table
from asc_notebook.read.ascend.csv_tables import steps_table
from asc_notebook.read.database.export import Export
from asc_notebook.read.decode.numbers import optional, scaled_to_integers
from asc_notebook.read.decode.sqlite import open_database, table_names
from asc_notebook.read.format_types import Content, FileFormat, Fills
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import Capture

_TABLES = {"StepTraceTime", "CommAnalyzerTime"}
_SPLIT = {
    "computing": "compute_ns",
    "communication": "communication_ns",
    "communication_not_overlapped": "exposed_communication_ns",
    "free": "idle_ns",
}
_CALL = {"hccl_op_name": "name", "group_name": "group", "step": "step"}
_TIMES = {"start_timestamp": "start_us", "elapse_time": "elapsed_ms", "transit_time": "transit_ms"}


def _recognise(file: Path, start: bytes) -> Content | None:
    tables = table_names(file, start) or set()
    return Content(FORMAT) if tables & _TABLES and "STRING_IDS" not in tables else None


def _read(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    """Add whatever `communication.json` and `step_trace_time.csv` have not given."""
    if capture.collectives.transfer_ns.isna().all():
        details = reading.joined(files, _read_collectives)
        if details is not None and len(details):
            capture.collectives = details
    return Fills("listed_steps", _read_steps)(capture, files, reading)


def _read_steps(file: Path, reading: Reading) -> pd.DataFrame:
    with open_database(file, reading) as database:
        rows = Export(database).read("StepTraceTime", step=int, **dict.fromkeys(_SPLIT, float))
    # Documented as milliseconds, but written as microseconds.
    split = {
        new: optional(scaled_to_integers(rows[old].to_numpy(), 1000)) for old, new in _SPLIT.items()
    }
    return steps_table(pd.DataFrame({"step": rows.step, **split}))


def _read_collectives(file: Path, reading: Reading) -> pd.DataFrame:
    keys = dict.fromkeys(_CALL, str)
    with open_database(file, reading) as database:
        times = database.read("CommAnalyzerTime", **keys, **dict.fromkeys(_TIMES, float))
        links = database.read(
            "CommAnalyzerBandwidth",
            **keys,
            transport_type=str,
            transit_size=float,
            transit_time=float,
        )
    # A link's total is repeated on the row of each packet size.
    links = links[links.transport_type.isin(LINK_KINDS)].drop_duplicates([*keys, "transport_type"])
    sizes = links.groupby(list(keys), as_index=False).agg(
        transit_mb=("transit_size", "sum"), link_ms=("transit_time", "max")
    )
    rows = times.merge(sizes.astype(dict.fromkeys(keys, object)), how="left", on=list(keys))
    rows = rows.rename(columns={**_CALL, **_TIMES})
    is_total = rows["name"].map(lambda name: str(name).startswith("Total")).astype(bool)
    return collectives_table(rows[~is_total], file, reading)


FORMAT = FileFormat("analysis_database", tr("analysis database"), _read, recognise=_recognise)
