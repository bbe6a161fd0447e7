import io
import shutil
import tarfile
import tempfile
import zipfile

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, messages

TABLE = b"Name,Start Time(us),Duration(us)\nk,1.000,2.5\n"


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Where archives are unpacked. Nothing may stay there."""
    folder = tmp_path / "deep" / "temporary"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_tar(path, members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                member.size = len(content)
            else:
                member.type, member.linkname = tarfile.SYMTYPE, str(content)
            archive.addfile(member, io.BytesIO(content) if member.isfile() else None)
    return path


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize(
    ("name", "kernels"), [(ALEXNET, 191), ("alexnet-db-level0", 191), ("msprof-2023", 280)]
)
def test_an_archive_of_a_capture(captures, tmp_path, kind, name, kernels):
    archive = shutil.make_archive(tmp_path / "run", kind, captures / name)
    profile = an.load(archive)
    assert len(profile.kernels) == kernels
    assert profile.info["source"].startswith(archive)


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_an_archive_of_one_file_under_any_name(tmp_path, write):
    for member in ("my table.csv", "results/my table.csv"):
        archive = write(tmp_path / "download", {member: TABLE, "__MACOSX/._x": b"\0"})
        assert an.load(archive).kernels.duration_ns.tolist() == [2500]


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_members_never_land_outside(tmp_path, write):
    names = ["../../../up", "a/../../../../around", str(tmp_path / "absolute"), "..\\..\\..\\back"]
    members = dict.fromkeys(names, b"x") | {"run/kernel_details.csv": TABLE}
    profile = an.load(write(tmp_path / "archive", members))
    assert len(profile.kernels) == 1
    assert "lead outside" in messages(profile, "warning")
    assert {path.name for path in tmp_path.rglob("*")} == {"archive", "deep", "temporary"}


def test_links_are_not_followed(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    members = {"run": outside, "run/kernel_details.csv": TABLE}
    assert len(an.load(write_tar(tmp_path / "a.tar.gz", members)).kernels) == 1
    assert not list(outside.iterdir())


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_the_limit_on_unpacked_size(tmp_path, write):
    archive = write(tmp_path / "archive", {"kernel_details.csv": TABLE + b"\n" * 10**6})
    with pytest.raises(an.CaptureError, match="unpacks to more than 100,000 bytes"):
        an.load(archive, limits=an.Limits(decompressed_bytes=100_000))


def test_errors_speak_of_the_archive(tmp_path):
    archive = write_zip(tmp_path / "a.zip", {"notes.txt": b"a", "more.txt": b"b"})
    with pytest.raises(an.CaptureError, match=f"^{archive} holds no capture"):
        an.load(archive)
    outer = write_zip(tmp_path / "b.zip", {"a.zip": archive.read_bytes()})
    with pytest.raises(an.CaptureError, match="only another archive"):
        an.load(outer)


def test_a_cut_tar_file_gives_what_came_before_the_cut(tmp_path):
    filler = b"".join(b"%d" % (i * i) for i in range(200_000))
    archive = write_tar(tmp_path / "a.tar.gz", {"run/kernel_details.csv": TABLE, "run/log": filler})
    archive.write_bytes(archive.read_bytes()[:200_000])
    profile = an.load(archive)
    assert len(profile.kernels) == 1
    assert "cut short at log" in messages(profile, "warning")


@pytest.mark.parametrize("write", [write_zip, write_tar])
def test_backslashes_from_windows_separate_folders(tmp_path, write):
    members = {"run\\ASCEND_PROFILER_OUTPUT\\kernel_details.csv": TABLE, "notes.txt": b"a"}
    archive = write(tmp_path / "archive", members)
    assert an.load(archive).info["source"] == f"{archive}/run"


def test_a_tar_file_keeps_neither_modes_nor_special_members(tmp_path):
    table, link, pipe = map(tarfile.TarInfo, ("kernel_details.csv", "link", "pipe"))
    table.size, table.mode = len(TABLE), 0
    link.type, link.linkname, pipe.type = tarfile.LNKTYPE, table.name, tarfile.FIFOTYPE
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(table, io.BytesIO(TABLE))
        archive.addfile(link)
        archive.addfile(pipe)
    profile = an.load(tmp_path / "a.tar")
    assert len(profile.kernels) == 1
    assert "link, pipe" in messages(profile, "warning")


def test_a_wrong_checksum_at_the_end_of_a_tar_file_is_seen(tmp_path):
    archive = write_tar(tmp_path / "a.tar.gz", {"kernel_details.csv": TABLE})
    data = bytearray(archive.read_bytes())
    data[-8] ^= 0xFF
    archive.write_bytes(data)
    with pytest.raises(an.CaptureError, match="is corrupt"):
        an.load(archive)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_python_without_extraction_filters_opens_a_tar_file_as_safely(tmp_path, monkeypatch):
    monkeypatch.delattr(tarfile, "data_filter")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    members = {"kernel_details.csv": TABLE, "../../outside.csv": TABLE}
    profile = an.load(write_tar(tmp_path / "a.tar.gz", members))
    assert len(profile.kernels) == 1
    assert "../../outside.csv" in messages(profile, "warning")
    assert not (tmp_path / "outside.csv").exists()
