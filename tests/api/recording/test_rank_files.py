"""Where ranks save, and which of the saved ones make a cluster. This process plays each in turn."""

import pytest
import torch

import asc_notebook as an
from tests.support.captures import messages
from tests.support.command import runner


@pytest.fixture
def become(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def becoming(rank, size=2, launch="first"):
        for name, value in {
            "RANK": rank,
            "WORLD_SIZE": size,
            "TORCHELASTIC_RUN_ID": launch,
        }.items():
            monkeypatch.setenv(name, str(value))

    return becoming


def record(path, marks_steps=True):
    with an.profile(device="cpu", save=path) as run:
        torch.ones(2).sin()
        if marks_steps:
            an.step()
    return run.profile


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_path_that_ranks_share_becomes_a_folder(become, tmp_path):
    for rank in (2, 0, 1):
        become(rank, 3)
        record("job.npuprof")
    assert files(tmp_path) == [f"job.npuprof/rank{rank}.npuprof" for rank in range(3)]
    cluster = an.load_cluster("job.npuprof")
    assert (cluster.ranks, messages(cluster, "warning")) == ([0, 1, 2], "")
    assert an.load_cluster(tmp_path).ranks == [0, 1, 2]
    assert an.load("job.npuprof", rank=1).info["rank"] == 1
    with pytest.raises(an.CaptureError, match="load_cluster"):
        an.load("job.npuprof")


def test_a_path_that_one_rank_uses_stays_a_file(become, tmp_path):
    for rank, name in [(0, "a"), (1, "b"), (1, "b")]:
        become(rank)
        record(f"{name}.npuprof")
    become(0, launch="second")
    record("b.npuprof")
    assert files(tmp_path) == ["a.npuprof", "b.npuprof"]
    assert an.load("b.npuprof").info["rank"] == 0


def test_the_last_ranks_are_known_to_be_missing(become):
    become(0, 4)
    record("job.npuprof")
    assert repr(an.load_cluster("job.npuprof")) == "<Cluster of rank 0; missing: ranks 1–3>"


def test_ranks_of_an_earlier_launch_are_not_mixed_in(become, tmp_path):
    for rank in range(3):
        become(rank, 3)
        record("job.npuprof")
    become(0, 2, "second")
    record("job.npuprof")
    assert files(tmp_path) == ["job.npuprof/rank0.npuprof", "job.npuprof/rank1.npuprof"]
    cluster = an.load_cluster("job.npuprof")
    assert cluster.ranks == [0]
    assert "rank1.npuprof" in messages(cluster, "warning")


def test_launches_that_share_an_id_are_told_apart_by_their_times(become):
    become(1)
    earlier = record(None)
    earlier.info["metadata"]["launch"] |= {"started": 100.0, "ended": 200.0}
    earlier.save("rank1.npuprof")
    become(0)
    record("rank0.npuprof", marks_steps=False)
    warnings = messages(an.load_cluster("."), "warning")
    assert "rank 1 ended before" in warnings
    assert "different sources" in warnings


def test_the_command_keeps_names_that_hold_the_rank(become, tmp_path, monkeypatch, capfd):
    run = runner(tmp_path, monkeypatch, capfd)
    (tmp_path / "s.py").write_text("import torch; torch.ones(2).sin()")
    become(1)
    assert run("run", "--save", "own1.npuprof", "-o", "own1.json", "s.py").status == 0
    assert run("run", "--save", "job.npuprof", "--format", "json", "s.py").status == 0
    assert files(tmp_path) == [
        *("job.npuprof/rank1.npuprof", "own1.json", "own1.npuprof"),
        *("s-profile.rank1.json", "s.py"),
    ]


def test_a_file_of_other_work_is_not_replaced_by_a_folder(become, tmp_path, monkeypatch, capfd):
    run = runner(tmp_path, monkeypatch, capfd)
    (tmp_path / "s.py").write_text("pass")
    (tmp_path / "job.npuprof").write_text("my only notes")
    become(1)
    assert run("run", "--save", "job.npuprof", "s.py").status == 2
    assert (tmp_path / "job.npuprof").read_text() == "my only notes"
