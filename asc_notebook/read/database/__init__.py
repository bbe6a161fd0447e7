"""The SQLite exports of torch_npu and msprof."""

from pathlib import Path

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.database import samples
from asc_notebook.read.database.device import Device
from asc_notebook.read.database.export import Export
from asc_notebook.read.database.host import Host
from asc_notebook.read.decode import json_document
from asc_notebook.read.decode.sqlite import Database, open_database
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import LAUNCHES, STEP_RANGES, Capture
from asc_notebook.tables.profile_data import new_info
from asc_notebook.tables.schema import Category

_MAIN_TABLES = {"TASK", "PYTORCH_API", "CANN_API", "MSTX_EVENTS"}


def read(file: Path, reading: Reading) -> Capture:
    with open_database(file, reading) as database:
        if "STRING_IDS" not in database.tables or not database.tables & _MAIN_TABLES:
            raise CaptureError(
                tr(
                    "{file} is a SQLite database, but not an export of torch_npu or msprof. Give "
                    "ascend_pytorch_profiler*.db or msprof_*.db."
                ).format(file=file)
            )
        return _capture(Export(database))


def read_chip(file: Path, reading: Reading, device: int | None) -> object:
    with open_database(file, reading) as database:
        return _chip(database, device)


def _chip(database: Database, device: int | None) -> object:
    chips = database.read("NPU_INFO", id=int, name=str).dropna()
    names = chips["name"] if device is None else chips["name"][chips.id.isin([device]).astype(bool)]
    # msprof writes UNKNOWN for a platform that it has no name for.
    return _first(names[names.str.upper() != "UNKNOWN"])


def _capture(export: Export) -> Capture:
    device, host = Device(export), Host(export)
    spans = categoricals.concat([*host.spans, *device.spans])
    spans["category"] = spans.category.cat.set_categories(Category.ALL)
    first_task = sum(map(len, host.spans))
    connections = device.connections.astype("int64").rename("connectionId").rename_axis("task")
    launches = connections.reset_index().merge(host.launches(), on="connectionId")
    launches = launches.assign(span=launches.task + first_task, end_ns=launches.start_ns)
    steps = export.timed("STEP_TIME", id=int).dropna(subset="id")
    steps = steps.assign(
        step=steps.id, start_ns=steps.startNs, duration_ns=steps.endNs - steps.startNs
    )
    capture = Capture(
        info=_info(export),
        problems=export.reading.problems,
        spans=spans,
        op_details=host.op_details(),
        launches=LAUNCHES.conform(launches),
        traced_kernels=device.kernels.set_axis(device.kernels.index + first_task),
        unfamiliar_tasks=device.unfamiliar.set_axis(device.unfamiliar.index + first_task),
        payload_bytes=device.payload_bytes.set_axis(device.payload_bytes.index + first_task),
        collectives=device.groups,
        step_ranges=STEP_RANGES.conform(steps),
        counters=samples.read_counters(export),
    )
    capture.memory, capture.allocations = samples.read_memory(export)
    return capture


def _info(export: Export) -> dict[str, object]:
    database, device = export.database, export.reading.device
    ranks = export.read("RANK_DEVICE_MAP", rankId=int).rankId.dropna()
    metadata = {}
    for name, value in database.read("META_DATA", name=str, value=str).dropna().to_numpy():
        if not name.startswith("SCHEMA_VERSION"):
            json_document.check_nesting(value.encode(), database.file, export.reading)
            try:
                metadata[name] = json_document.parse(value.encode())
            except ValueError:
                metadata[name] = value
    if host := _first(database.read("HOST_INFO", hostName=str).hostName.dropna()):
        metadata["host_name"] = host
    return new_info(
        "npu",
        chip=_chip(database, device),
        rank=_first(ranks[ranks >= 0]),
        metadata=metadata,
    )


def _first(values: pd.Series) -> object:
    return next(iter(values.tolist()), None)
