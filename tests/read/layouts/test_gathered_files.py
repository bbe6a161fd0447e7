"""Folders whose files were renamed, copied, broken or put beside others."""

import gzip
import json
import lzma
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, FORWARD, OUTPUT, messages
from tests.support.synthetic.small_tables import (
    API,
    STEPS,
    TYPES,
    kernel_table,
    kineto_trace,
    write_files,
)

KERNELS, OTHER_KERNELS = kernel_table(), kernel_table("other")
OLD, NEW = (f"host_1_{day}000000000_ascend_pt" for day in (20250101, 20250102))


def totals(profile):
    return len(profile.kernels), profile.kernels.duration_ns.sum()


def load_cluster(path):
    with ThreadPoolExecutor(1) as executor:
        return an.load_cluster(path, executor)


@pytest.mark.parametrize(
    "files",
    [
        {"op_summary.csv": KERNELS, "api_statistic.csv": API},
        {"run1_kernel_details.csv": KERNELS},
        {"kernel_details (1).csv": KERNELS, "step_trace_time.csv": STEPS},
        {"KERNEL_DETAILS.CSV.XZ": lzma.compress(KERNELS.encode())},
        {"deep/算子.txt.gz": gzip.compress(KERNELS.encode("utf-16")), "deep/notes.txt": "a, b"},
        {f"{OUTPUT}/kernels": KERNELS},
        {"mindstudio_profiler_output/mine.csv": KERNELS},
        {"a.csv": KERNELS, "copy of a.csv": KERNELS, "api_statistic.csv": API},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_table_is_known_by_its_header(tmp_path, files):
    profile = an.load(write_files(tmp_path, files))
    assert totals(profile) == (3, 30_000)
    assert not messages(profile, "warning")


def test_a_real_capture_with_every_file_renamed(captures, tmp_path):
    for number, file in enumerate(sorted((captures / ALEXNET / OUTPUT).iterdir())):
        shutil.copyfile(file, tmp_path / f"part{number}{file.suffix}")
    profile = an.load(tmp_path)
    assert totals(profile) == (191, 114_865_613)
    assert profile.kernels.op.count() == 191
    assert profile.summary().peak_allocated_bytes == 1_245_688_832
    assert not messages(profile, "warning")


def test_databases_under_any_name_and_side_by_side(captures, tmp_path):
    for file in sorted(captures.glob("alexnet-db-level1/*/*/ascend*.db")):
        shutil.copyfile(file, tmp_path / file.name)
    assert totals(an.load(tmp_path, rank=0)) == (191, 111_011_531)
    (tmp_path / "ascend_pytorch_profiler_0.db").unlink()
    other = tmp_path / "ascend_pytorch_profiler_1.db"
    other.rename(tmp_path / "slow.sqlite.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    assert totals(an.load(tmp_path)) == (191, 107_505_824)


@pytest.mark.parametrize(
    "beside", [{}, {"api_statistic.csv": API}, {"kernel_details.csv": KERNELS}]
)
def test_rival_tables_are_named_and_never_added_up(tmp_path, beside):
    files = {"a.csv": OTHER_KERNELS, "b.csv": kernel_table("third"), **beside}
    profile = an.load(write_files(tmp_path, files))
    assert (
        len(profile.kernels)
        == {"": 1, "api_statistic.csv": 0, "kernel_details.csv": 3}["".join(beside)]
    )
    assert all(name in messages(profile, "warning") for name in ("a.csv", "b.csv"))


@pytest.mark.parametrize("content", ["", "city,people\n", b"PK\x03\x04\0\0 sheet"])
def test_a_file_that_only_looks_like_a_table_is_named(tmp_path, content):
    profile = an.load(
        write_files(tmp_path, {"api_statistic.csv": API, "my_op_summary.xlsx": content})
    )
    assert "my_op_summary.xlsx" in messages(profile, "warning")


def test_the_vendors_other_files_raise_no_alarm(captures, real):
    for name in (
        ALEXNET,
        "msprof-2023",
        "msprof-cann852",
        next((captures / FORWARD).glob("PROF*")),
    ):
        assert not any(word in messages(real(name)) for word in ("Not read", "content"))


def test_an_extract_neither_hides_nor_replaces_the_captures_below_it(tmp_path):
    files = {f"rank{rank}_ascend_pt/{OUTPUT}/kernel_details.csv": KERNELS for rank in (0, 1)}
    write_files(tmp_path, files | {"cluster_analysis_output/cluster_step_trace_time.csv": STEPS})
    for name, content in (("slowest.csv", OTHER_KERNELS), ("step_trace_time.csv", STEPS)):
        (tmp_path / name).write_text(content)
        profile, cluster = an.load(tmp_path), load_cluster(tmp_path)
        assert (totals(profile), cluster.ranks) == ((3, 30_000), [0, 1])
        assert name in messages(profile, "info") and name in messages(cluster, "info")
        assert "cluster_step" not in messages(cluster)
        (tmp_path / name).unlink()


def test_totals_by_type_alone(tmp_path):
    write_files(tmp_path, {"op_statistic.csv": TYPES})
    saved = an.load(tmp_path).save(tmp_path / "saved.npuprof")
    for path in (tmp_path, tmp_path / "op_statistic.csv", saved):
        profile = an.load(path)
        assert profile.top()[["name", "count", "total_us", "min_us", "max_us"]].values.tolist() == [
            *(["MatMul", 2, 60, 20, 40], ["Cast", 4, 40, 5, 15])
        ]
        assert profile.kernels.empty
        assert "kernel_details.csv" in messages(profile, "warning")
        text = profile._repr_mimebundle_()["text/plain"]
        assert "MatMul" in text and "No NPU kernels" not in text and "host self" not in text


@pytest.mark.parametrize(
    "content",
    [b"", b"\0" * 64, b"\x1f\x8b\x08\0" + b"\xff" * 40, b'{"schemaVersion": 1, "dev', b"<html>"],
)
def test_an_unreadable_newest_trace_is_named(tmp_path, content):
    write_files(tmp_path, {"first.json": kineto_trace(), "second.json": content, "a.json": "{}"})
    os.utime(tmp_path / "first.json", (1, 1))
    profile = an.load(tmp_path)
    assert "older run" in messages(profile, "warning")
    assert "second.json" in messages(profile, "warning") and "a.json" not in messages(profile)
    os.utime(tmp_path / "second.json", (0, 0))
    assert not messages(an.load(tmp_path), "warning")


def test_an_empty_or_forbidden_newest_folder_is_named(tmp_path, monkeypatch):
    write_files(tmp_path, {f"{OLD}/{OUTPUT}/kernel_details.csv": KERNELS})
    (tmp_path / NEW).mkdir()
    assert f"{NEW} holds no capture" in messages(an.load(tmp_path), "warning")

    listing = type(tmp_path).iterdir

    def guarded(folder):
        if folder.name == NEW:
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    # Whoever runs the tests as root can read every folder.
    monkeypatch.setattr(type(tmp_path), "iterdir", guarded)
    assert f"{NEW} cannot be read: Permission denied" in messages(an.load(tmp_path), "warning")


def test_a_rank_whose_newest_run_is_unreadable(tmp_path):
    files = {f"rank{rank}.1700000000.json": kineto_trace(rank) for rank in (0, 1)}
    cluster = load_cluster(write_files(tmp_path, files | {"rank1.1700000099.json": ""}))
    assert cluster.ranks == [0, 1]
    assert "Rank 1 is from an older run" in messages(cluster, "warning")


@pytest.mark.parametrize("ranks", [(0, 1), (None, None)])
def test_a_front_end_is_no_rank(tmp_path, ranks):
    event = {
        "ph": "X",
        "cat": "cpu_op",
        "name": "aten::empty",
        "pid": 7,
        "tid": 7,
        "ts": 1,
        "dur": 5,
    }
    files = {f"worker{at}.pt.trace.json": kineto_trace(rank) for at, rank in enumerate(ranks)}
    files["box_7.front.pt.trace.json"] = json.dumps({"traceEvents": [event]})
    cluster = load_cluster(write_files(tmp_path, files))
    assert cluster.steps[["rank", "step"]].values.tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert "box_7.front.pt.trace.json" in set(cluster.problems.file)


def test_a_worker_is_opened_before_vllms_front_end(tmp_path):
    front_end = kineto_trace(operator=("aten::empty", 5))
    files = {"rank0.1750000000.json": kineto_trace(0), "a.async_llm.1750000009.json": front_end}
    profile = an.load(write_files(tmp_path, files))
    assert len(profile.kernels) == 2
    assert "a.async_llm" in messages(profile, "info")


def test_a_cluster_names_every_loose_file_that_it_does_not_read(tmp_path):
    unread = {f"rank{rank}_step_trace_time.csv": STEPS for rank in range(10)}
    kernels = {"rank0_kernel_details.csv": KERNELS, "rank2_kernel_details.csv": OTHER_KERNELS}
    cluster = load_cluster(write_files(tmp_path, unread | kernels))
    assert cluster.ranks == [0, 2]
    assert all(messages(cluster, "warning").count(name) == 1 for name in unread)
    assert not any(name in messages(cluster) for name in kernels)


@pytest.mark.parametrize("opener", [an.load, load_cluster])
@pytest.mark.parametrize("content", [b"", b"\0" * 64, None])
def test_the_error_for_a_blank_newest_run_names_the_older_one(tmp_path, opener, content):
    files = {f"{run}/profiler_info_0.json": "{}" for run in (OLD, NEW)}
    files[f"{OLD}/{OUTPUT}/kernel_details.csv"] = KERNELS
    if content is not None:
        files[f"{NEW}/{OUTPUT}/kernel_details.csv"] = content
    with pytest.raises(an.CaptureError, match=f"{NEW}.* older run; give its path .*{OLD}$"):
        opener(write_files(tmp_path, files))


def test_another_rank_is_not_offered_as_an_older_run(tmp_path):
    files = {f"{OLD}/profiler_info_1.json": "{}", f"{OLD}/{OUTPUT}/kernel_details.csv": KERNELS}
    files |= {f"{NEW}/profiler_info_0.json": "{}", f"{NEW}/{OUTPUT}/kernel_details.csv": ""}
    with pytest.raises(an.CaptureError, match="is empty") as raised:
        an.load(write_files(tmp_path, files), rank=0)
    assert OLD not in str(raised.value) + messages(load_cluster(tmp_path))
