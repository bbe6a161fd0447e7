"""Text that is not UTF-8, in files and in the names of folders."""

import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import asc_notebook as an
from asc_notebook.read.decode import compression
from tests.support.captures import messages
from tests.support.synthetic.small_tables import API, kernel_table, kineto_trace, write_files

GBK_NAME = os.fsdecode("测试".encode("gbk"))
SPELLED = r"\xb2\xe2\xca\xd4"


def load(tmp_path, data):
    (tmp_path / "table.csv").write_bytes(data)
    return an.load(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("name", "encoding", "told"),
    [
        *((name, "cp1252", "cp1252") for name in ("résumés", "élève", "Größe", "5 µs")),
        *((name, "gbk", "GBK") for name in ("前向", "模型", "MatMul算子", "矩陣乘法")),
        *(("前向", encoding, "UTF-16") for encoding in ("utf-16", "utf-16-le", "utf-16-be")),
    ],
)
def test_another_encoding_is_read_and_named(tmp_path, name, encoding, told):
    profile = load(tmp_path, kernel_table("Add", name, "Mul").encode(encoding))
    assert profile.kernels.name.tolist() == ["Add", name, "Mul"]
    assert told in messages(profile, "info")


@pytest.mark.parametrize("name", ["前向", "résumés", "20°C", "→x", "🚀run", "\ufffd"])
def test_utf_8_is_never_taken_for_anything_else(tmp_path, name):
    profile = load(tmp_path, kernel_table(name).encode())
    assert profile.kernels.name.tolist() == [name]
    assert "UTF-8" not in messages(profile)


@pytest.mark.parametrize("stray", [b"A\xffd", b"caf\xe9", b"\x81x", "前向".encode() + b"\xe9"])
@pytest.mark.parametrize("name", ["前向", "résumés"])
def test_a_stray_byte_costs_only_itself(tmp_path, name, stray):
    profile = load(tmp_path, kernel_table("?", name, name).encode().replace(b"?", stray))
    assert profile.kernels.name.tolist() == [stray.decode(errors="replace"), name, name]
    assert "not valid UTF-8" in messages(profile, "warning")


@pytest.mark.parametrize(("name", "encoding"), [("前向", "gbk"), ("résumés", "cp1252")])
def test_one_name_far_into_a_large_table(tmp_path, name, encoding):
    data = kernel_table(*["aclnnAdd" * 20] * 15_000, name).encode(encoding)
    assert len(data) > 2 * compression.BLOCK_BYTES
    assert load(tmp_path, data).kernels.name.iloc[-1] == name


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_blocks_of_a_trace_may_end_inside_a_character(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(compression, "BLOCK_BYTES", 65)
    name = "前向传播" * 3
    trace = json.dumps(json.loads(kineto_trace(operator=(name, 20))), ensure_ascii=False)
    profile = load(tmp_path, trace.encode(encoding))
    assert profile.ops.name.tolist().count(name) == 2
    assert not messages(profile, "warning")


def test_gbk_in_a_database(copy_of):
    capture = copy_of("alexnet-db-level0")
    with closing(sqlite3.connect(next(capture.rglob("ascend*.db")))) as database, database:
        database.execute(
            "UPDATE STRING_IDS SET value = CAST(? AS TEXT) WHERE value = 'aten::conv2d'",
            ["卷积".encode("gbk")],
        )
    profile = an.load(capture.rename(capture.with_name(GBK_NAME)))
    assert profile.ops.name.tolist().count("卷积") == 5
    assert "GBK" in messages(profile)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_folder_named_in_gbk(tmp_path, is_packed):
    files = {f"{GBK_NAME}.csv": kernel_table(), "api_statistic.csv": API, "memory_record.csv": ""}
    path = write_files(tmp_path / GBK_NAME, files)
    if is_packed:
        path = shutil.make_archive(path, "tar", tmp_path, GBK_NAME)
    profile = an.load(path)
    assert len(profile.kernels) == 3
    assert profile.info["source"].startswith(f"{tmp_path}/{SPELLED}")
    assert f"{SPELLED}.csv" in set(profile.problems.file)
    json.dumps(profile._repr_mimebundle_(), ensure_ascii=False, default=str).encode()
    assert an.load(profile.save(tmp_path / f"{GBK_NAME}.npuprof")).info == profile.info
    profile.export(tmp_path / "summary.json")
    assert "xb2" not in profile.export(tmp_path / "shared.json", redact=True).read_text()


def test_an_error_about_such_a_folder_can_be_printed(tmp_path):
    with pytest.raises(an.CaptureError) as raised:
        an.load(tmp_path / GBK_NAME)
    assert f"{SPELLED} does not exist" in str(raised.value)


def test_a_cluster_in_folders_named_in_gbk(tmp_path):
    files = {f"{GBK_NAME}{rank}.json": kineto_trace(rank) for rank in (0, 1)}
    folder = write_files(tmp_path / GBK_NAME, files | {f"{GBK_NAME}2.json": ""})
    with ThreadPoolExecutor(1) as executor:
        cluster = an.load_cluster(folder, executor)
    assert (cluster.ranks, len(cluster[1].kernels)) == ([0, 1], 2)
    assert f"{SPELLED}2.json is empty" in messages(cluster)
    cluster.export(tmp_path / "cluster.json")
