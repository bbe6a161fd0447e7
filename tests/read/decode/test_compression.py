import bz2
import gzip
import lzma
import pickle
import shutil
import tarfile

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, OUTPUT, messages, writable_copy
from tests.support.synthetic.profiles import three_launches

TABLE = b"Name,Start Time(us),Duration(us)\nk,1.000,2.5\n"
CODECS = {
    ".gz": gzip.compress,
    ".bz2": lambda data: bz2.compress(data, 1),
    ".xz": lambda data: lzma.compress(data, preset=0),
}
FOREIGN = [
    ("run.7z", b"7z\xbc\xaf\x27\x1c\0\4", "7z x"),
    ("run.rar", b"Rar!\x1a\x07\x01\0", "unrar x"),
    ("trace.json.zst", b"\x28\xb5\x2f\xfd", "zstd -d"),
    ("run.tar.zst", b"\x28\xb5\x2f\xfd", "tar --zstd -xf"),
    ("misnamed.zip", b"7z\xbc\xaf\x27\x1c\0\4", "7z x"),
]
each_codec = pytest.mark.parametrize("suffix", CODECS)


def compressed(file, suffix):
    target = file.with_name(file.name + suffix)
    target.write_bytes(CODECS[suffix](file.read_bytes()))
    file.unlink()
    return target


@each_codec
def test_each_kind_of_file(tmp_path, suffix):
    capture = three_launches(tmp_path)
    profile = an.load(capture)
    saved, summary = profile.save(tmp_path / "a.npuprof"), profile.export(tmp_path / "a.json")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(capture, capture.name)
    files = [capture / OUTPUT / "trace_view.json", saved, tmp_path / "a.tar"]
    packed = [compressed(file, suffix) for file in files]
    renamed = shutil.copy(packed[0], tmp_path / "download")
    for path in (*packed, renamed, capture):
        assert an.load(path).kernels.duration_ns.tolist() == [100_000, 200_000, 50_000]
    assert an.compare(compressed(summary, suffix), profile).change == 0
    (table := tmp_path / "table.csv").write_bytes(TABLE)
    assert an.load(compressed(table, suffix)).kernels.duration_ns.tolist() == [2500]


@each_codec
def test_a_snapshot(tmp_path, suffix):
    segment = {"address": 0, "total_size": 512, "blocks": [{"size": 512, "state": "inactive"}]}
    (file := tmp_path / "a.pickle").write_bytes(pickle.dumps([segment]))
    assert an.load_snapshot(compressed(file, suffix)).segments.free_bytes.tolist() == [512]


@pytest.mark.parametrize("name", [ALEXNET, "alexnet-db-level0/rank0_ascend_pt"])
def test_a_real_folder_with_every_file_compressed(captures, real, tmp_path, name):
    folder = writable_copy(captures / name, tmp_path / "run_ascend_pt")
    files = [compressed(file, ".xz") for file in [*(folder / OUTPUT).iterdir()]]
    for path in (folder, *(file for file in files if "pytorch_profiler" in file.name)):
        profile = an.load(path)
        assert len(profile.kernels) == 191
        assert len(profile.ops) == len(real(name).ops)


@each_codec
def test_damage_and_the_limit(tmp_path, suffix):
    whole = CODECS[suffix](TABLE + b"\n" * 10_000)
    file = tmp_path / f"table.csv{suffix}"
    file.write_bytes(whole)
    with pytest.raises(an.CaptureError, match="unpacks to more than 5,000 bytes"):
        an.load(file, limits={"decompressed_bytes": 5000})
    file.write_bytes(whole[:12] + b"\xff" * 40 + whole[52:])
    with pytest.raises(an.CaptureError, match=r"corrupt|cut short"):
        an.load(file)


@pytest.mark.parametrize(("name", "start", "command"), FOREIGN)
def test_other_formats_get_the_command_that_unpacks_them(tmp_path, name, start, command):
    (folder := tmp_path / "downloads").mkdir()
    (file := folder / name).write_bytes(start + bytes(100))
    attempts = [(an.load, file), (an.load, tmp_path), (an.load_cluster, folder)]
    for load, path in (*attempts, (an.load_snapshot, file)):
        with pytest.raises(an.CaptureError, match=f"Unpack it first: {command} {file}"):
            load(path)


def test_a_packed_part_of_a_capture_is_named_until_it_is_unpacked(tmp_path):
    capture = three_launches(tmp_path)
    (capture / "dataset.rar").write_bytes(b"Rar!\x1a\x07\x01\0")
    (capture / OUTPUT / "trace_view.json.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    assert "Unpack" not in messages(an.load(capture))
    (capture / OUTPUT / "memory_record.csv.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    assert "zstd -d" in messages(an.load(capture), "warning")
