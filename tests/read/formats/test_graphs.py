"""Which kernels were replayed from a graph, in every format that tells."""

import re
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET_LEVEL0, FORWARD, edit_rows, messages, write_rows
from tests.support.synthetic.gpu_traces import kernel, opened, span
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.timelines import Timeline
from tests.support.synthetic.writers import ascend

EAGER = 4294967295


def graphs(profile):
    columns = profile.kernels[["model_id", "replayed"]]
    return [tuple(None if pd.isna(cell) else cell for cell in row) for row in columns.to_numpy()]


def table(folder, *rows):
    """Each row is a kernel's Model ID, stream and OP State."""
    times = ({"Name": "Add", "Start Time(us)": 10 * at, "Duration(us)": 5} for at in range(9))
    cells = (dict(zip(("Model ID", "Stream ID", "OP State"), row, strict=True)) for row in rows)
    write_rows(folder / "kernel_details.csv", [a | b for a, b in zip(cells, times, strict=False)])
    return an.load(folder)


def test_each_way_to_write_an_id(tmp_path):
    profile = table(tmp_path, *((i, 2, "dynamic") for i in (47, 0, EAGER, -1, "4.29E+09", "N/A")))
    assert graphs(profile) == [(47, True), (0, True), *[(None, False)] * 3, (None, None)]


def test_a_kernel_without_a_record_on_a_graphs_own_stream_is_replayed(tmp_path):
    inside, outside = (EAGER, 72, "N/A"), (EAGER, 2, "N/A")
    profile = table(tmp_path, (EAGER, 2, "dynamic"), outside, (47, 72, "static"), inside)
    assert graphs(profile) == [(None, False), (None, False), (47, True), (None, True)]
    shared = table(tmp_path, (EAGER, 72, "dynamic"), (47, 72, "static"), inside)
    assert graphs(shared) == [(None, False), (47, True), (None, False)]


def in_graph_7(folder):
    for file in folder.rglob("*.db"):
        with closing(sqlite3.connect(file)) as database, database:
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'TASK'").fetchone():
                database.execute("UPDATE TASK SET modelId = 7")
    for file in folder.rglob("*.json"):
        file.write_text(re.sub(rf'(?i)("model id": ?){EAGER}', r"\g<1>7", file.read_text()))
    for file in (*folder.rglob("op_summary*"), *folder.rglob("kernel_details.csv")):
        edit_rows(file, lambda rows: [r | {"Model ID": 7} if "Model ID" in r else r for r in rows])


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (ascend.torch_npu_text, {"level": 0}),
        (ascend.torch_npu_tables, {}),
        (ascend.torch_npu_database, {}),
        (ascend.msprof_text, {}),
        (ascend.msprof_database, {}),
    ],
)
def test_every_ascend_format_keeps_the_id(tmp_path, write, options):
    capture = write(tmp_path, paper_job(), **options)
    assert not an.load(capture).kernels.replayed.any()
    in_graph_7(tmp_path)
    kernels = an.load(capture).kernels
    computing = kernels[~kernels.is_communication]
    assert computing.model_id.tolist() == [7] * 8
    assert computing.replayed.tolist() == [True] * 8


def test_a_cuda_kernel_is_replayed_if_a_graph_launch_has_its_correlation(tmp_path):
    events = [
        span("cpu_op", "aten::mm", 0, 20),
        span("cuda_runtime", "cudaLaunchKernel", 5, 8, correlation=10),
        span("cuda_runtime", "cudaGraphLaunch", 30, 8, correlation=11),
        *(kernel(50 * at, 40, call) for at, call in enumerate((10, 11, 11, 12), start=1)),
    ]
    profile = opened(tmp_path, events)
    assert graphs(profile) == [(None, False), (None, True), (None, True), (None, None)]
    assert "2 kernels (50% of kernel time) replayed from a graph" in messages(profile)
    assert "1 kernel (25% of kernel time), and the capture does not say" in messages(profile)


def test_an_eager_kernel_without_a_launch_is_not_taken_for_a_graphs(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("Add", 10, 100, timeline.op("aten::add", 0, 5), model=EAGER)
    timeline.kernel("Mul", 200, 100, model=EAGER)
    assert "1 kernel (50% of kernel time) outside any graph" in messages(timeline.load())


@pytest.mark.captures
@pytest.mark.parametrize("name", [ALEXNET_LEVEL0, FORWARD, "alexnet-db-level1/rank0_ascend_pt"])
def test_real_eager_runs_are_known_to_be_eager(real, name):
    assert set(graphs(real(name))) == {(None, False)}


@pytest.mark.captures
def test_a_real_decode_replays_all_but_the_four_kernels_that_have_a_launch(real):
    assert real("gpu-vllm/decode.json.gz").kernels.replayed.value_counts().to_dict() == {
        True: 421,
        False: 4,
    }
    assert real("msprof-2023").kernels.replayed.isna().all()
