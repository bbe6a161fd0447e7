"""`analysis.db`: the vendor's split of each step, and the detail of each collective."""

from pathlib import Path

import pandas as pd

from asc_notebook.read.ascend.communication import LINK_KINDS, collectives_table
from asc_notebook.read.ascend.csv_tables import with_spans
from asc_notebook.read.database.export import Export
from asc_notebook.read.decode.numbers import optional, scaled_to_integers
from asc_notebook.read.decode.sqlite import open_database
from asc_notebook.read.reading import Reading

TABLES = {"StepTraceTime", "CommAnalyzerTime"}
_SPLIT = {
    "computing": "compute_ns",
    "communication": "communication_ns",
    "communication_not_overlapped": "exposed_communication_ns",
    "free": "idle_ns",
}
_CALL = {"hccl_op_name": "name", "group_name": "group", "step": "step"}
_TIMES = {"start_timestamp": "start_us", "elapse_time": "elapsed_ms", "transit_time": "transit_ms"}


def read_steps(file: Path, reading: Reading) -> pd.DataFrame:
    with open_database(file, reading) as database:
        rows = Export(database).read("StepTraceTime", step=int, **dict.fromkeys(_SPLIT, float))
    # Documented as milliseconds, but written as microseconds.
    split = {
        new: optional(scaled_to_integers(rows[old].to_numpy(), 1000)) for old, new in _SPLIT.items()
    }
    return with_spans(pd.DataFrame({"step": rows.step, **split}))


def read_collectives(file: Path, reading: Reading) -> pd.DataFrame:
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
