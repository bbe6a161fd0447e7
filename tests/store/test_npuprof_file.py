import json
import zipfile

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.store import npuprof
from asc_notebook.tables.schema import TABLES
from tests.support.captures import ALEXNET, FORWARD, RESNET
from tests.support.command import runner
from tests.support.synthetic.traces import AscendTrace


@pytest.fixture
def saved(tmp_path):
    trace = AscendTrace()
    trace.link(trace.op("前向", 0, 10), trace.kernel("k", 20, 10))
    return an.load(trace.write(tmp_path)).save(tmp_path / "run.npuprof")


def assert_same(one, other):
    assert (one.info, one.origin_ns, one.sources) == (other.info, other.origin_ns, other.sources)
    for table in TABLES:
        frames = [getattr(profile, table.name) for profile in (one, other)]
        if any(map(len, frames)):
            pd.testing.assert_frame_equal(*frames, check_categorical=False, check_index_type=False)
    for by in ("op", "line", "api"):
        pd.testing.assert_frame_equal(one.top(by), other.top(by))


@pytest.mark.parametrize(
    "name",
    [
        *(ALEXNET, FORWARD, RESNET, "alexnet-db-level0", "msprof-2023", "trimmed-2023"),
        *("qwen3-4rank-csv/rank_0_ascend_pt", "qwen3-4rank-csv/rank_1_ascend_pt"),
    ],
)
def test_a_saved_profile_opens_whole(real, tmp_path, name):
    whole = real(name)
    for profile in (whole, whole.select(step=whole.steps.step.iloc[-1])):
        assert_same(an.load(profile.save(tmp_path / "run.npuprof")), profile)


def test_the_save_option(kernel):
    reply = kernel.ok("%%npuprof p -q --save 'a run.npuprof'\ntrain()")
    assert kernel.value("an.load('a run.npuprof').ops.equals(p.ops)")
    assert kernel.value(f"an.load('a run.npuprof').sources['In [{reply.count}]']").endswith(
        "train()"
    )
    for path, message in (("no/run.npuprof", "folder does not exist"), ("run.json", "must end in")):
        reply = kernel.run(f"%%npuprof --save {path}\nprint('ran')")
        assert (reply.status, reply.stdout) == ("error", "")
        assert message in reply.stderr


def test_the_file_is_a_zip_of_parquet_and_json(saved, monkeypatch, capfd):
    with zipfile.ZipFile(saved) as archive:
        assert json.loads(archive.read("npuprof.json"))["format_version"] == 1
        assert pd.read_parquet(archive.open("ops.parquet")).name.tolist() == ["前向"]
    run = runner(saved.parent, monkeypatch, capfd)
    assert "前向" in run("top", saved.rename(saved.with_name("renamed")), "--by", "op").out


def test_a_newer_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.npuprof", "w") as archive:
        archive.writestr("npuprof.json", '{"format_version": 2, "everything": "else"}')
    with pytest.raises(an.CaptureError, match=r"format version 2.*Upgrade"):
        an.load(tmp_path / "new.npuprof")


def test_a_damaged_file_is_refused_or_whole(saved):
    data, whole = saved.read_bytes(), an.load(saved)
    for place in range(0, len(data), len(data) // 40):
        saved.write_bytes(data[:place])
        with pytest.raises(an.CaptureError, match="not a whole"):
            an.load(saved)
        saved.write_bytes(data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :])
        try:
            assert_same(an.load(saved), whole)
        except an.CaptureError as error:
            assert "not a whole" in str(error)


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    def interrupt(frame):
        raise KeyboardInterrupt

    before, listing = saved.read_bytes(), set(saved.parent.iterdir())
    monkeypatch.setattr(npuprof, "_as_parquet", interrupt)
    with pytest.raises(KeyboardInterrupt):
        an.load(saved).save(saved)
    assert (saved.read_bytes(), set(saved.parent.iterdir())) == (before, listing)


def test_wrong_paths(saved):
    profile = an.load(saved)
    with pytest.raises(ValueError, match=r"must end in \.npuprof"):
        profile.save(saved.with_name("trace_view.json"))
    with pytest.raises(FileNotFoundError, match="its folder does not exist"):
        profile.save(saved.parent / "no" / "run.npuprof")
