"""A format is one entry in the list, whichever of the three kinds it is."""

import json
import pickle

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.read import formats, trace_tables
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.format_types import FileFormat, Fills, TraceFormat
from asc_notebook.read.layouts.run import Layout, Run
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.profile_data import new_info
from asc_notebook.tables.schema import KERNELS, Category
from tests.support.captures import messages
from tests.support.synthetic.small_tables import API, write_files

TOY_TABLE = "Toy,From,For\nmatmul,10,5\nadd,20,2.5\n"


def read_toy_table(file, reading):
    table = CsvTable(file, reading, *TABLE.header)
    times = {"start_ns": table.timestamp_ns("From"), "duration_ns": table.duration_ns("For")}
    rows = pd.DataFrame({"name": table.text("Toy"), "is_communication": False, **times})
    return KERNELS.conform(rows)


def is_toy_trace(trace):
    """A trace that is a bare list of events, as Ascend's are, has no header."""
    return "toy" in (trace.header or {})


def read_toy_trace(trace, reading):
    meanings = [trace_tables.LaneMeaning(Category.KERNEL, "Toy", "Stream 0")] * len(trace.lanes)
    spans = trace_tables.spans_table(trace, meanings)
    kernels = trace_tables.kernels_table(spans, is_communication=False)
    return Capture(new_info("npu"), reading.problems, spans, traced_kernels=kernels)


def find_toy_runs(folder, file_formats):
    file = folder / "core0" / "kernels.toy"
    return [Run(folder, {TABLE: [file]})] if file.is_file() else []


TABLE = FileFormat(
    "toy", "toy table", Fills("listed_kernels", read_toy_table), (("Toy",), ("From",), ("For",))
)


@pytest.fixture
def toys():
    added = (
        (formats.FILE_FORMATS, TABLE),
        (formats.TRACE_FORMATS, TraceFormat(is_toy_trace, read_toy_trace)),
        (formats.LAYOUTS, Layout(find_toy_runs)),
    )
    for entries, entry in added:
        entries.append(entry)
    yield
    for entries, entry in added:
        entries.remove(entry)


def test_a_table_is_found_alone_and_beside_the_vendors(toys, tmp_path):
    write_files(tmp_path, {"mine.csv": TOY_TABLE, "api_statistic.csv": API})
    for path in (tmp_path / "mine.csv", tmp_path):
        profile = an.load(path)
        assert profile.kernels.duration_ns.tolist() == [5000, 2500]
    assert "this is the capture's toy table" in messages(profile, "info")
    assert profile.top("api").name.tolist() == ["aclnnToy"]


def test_a_trace_goes_to_the_producer_that_recognises_it(toys, tmp_path):
    event = {"ph": "X", "cat": "work", "name": "matmul", "pid": 0, "tid": 0, "ts": 10, "dur": 5}
    write_files(tmp_path, {"run.json": json.dumps({"toy": 1, "traceEvents": [event]})})
    assert an.load(tmp_path).kernels.duration_ns.tolist() == [5000]


def test_the_newest_run_of_a_layout_is_chosen(toys, tmp_path):
    old, new = (f"TOY_{day}000000" for day in (20250101, 20250102))
    tables = {old: TOY_TABLE.replace("matmul", "old"), new: TOY_TABLE}
    write_files(tmp_path, {f"{run}/core0/kernels.toy": table for run, table in tables.items()})
    profile = an.load(tmp_path)
    assert profile.kernels.name.tolist() == ["matmul", "add"]
    assert f"2 runs. This is the newest, {new}" in messages(profile, "warning")


def test_file_formats_have_distinct_names_and_reach_other_processes():
    assert len({kind.name for kind in formats.FILE_FORMATS}) == len(formats.FILE_FORMATS)
    assert set(pickle.loads(pickle.dumps(formats.FILE_FORMATS))) == set(formats.FILE_FORMATS)
