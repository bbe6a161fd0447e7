"""Memory that was not recorded, whose files are missing, and that nothing used."""

import json

import pytest

import asc_notebook as an
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.profile.lines import lines_panel
from tests.support.captures import OUTPUT
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers.ascend import torch_npu_text

FILES = ("memory_record.csv", "operator_memory.csv")


@pytest.fixture
def capture(tmp_path):
    return torch_npu_text(tmp_path, paper_job())


def said(prof):
    """By the Memory tab, the report, the graph and the Lines tab."""
    report = prof.memory_report()._repr_mimebundle_()["text/plain"]
    lines = lines_panel(Indexes(prof._data), 1)["note"]
    return [prof.memory_curve().note, report, prof.graph_view(color="memory").note, lines]


def remove_files(capture):
    for name in FILES:
        (capture / OUTPUT / name).unlink()


def turn_off(capture):
    remove_files(capture)
    info = json.loads((file := capture / "profiler_info_0.json").read_text())
    info["config"]["common_config"]["profile_memory"] = False
    file.write_text(json.dumps(info))


def remove_settings_too(capture):
    remove_files(capture)
    (capture / "profiler_info_0.json").unlink()


def keep_headers(capture):
    for file in (capture / OUTPUT / name for name in FILES):
        file.write_text(file.read_text().splitlines()[0] + "\n")


CAUSES = {
    remove_files: "Memory was recorded, but files of it are missing",
    turn_off: "No memory was recorded. Record with profile_memory=True.",
    remove_settings_too: "Either memory was not recorded, or files of it are missing",
    keep_headers: "Nothing was allocated or freed while recording.",
}


@pytest.mark.parametrize("change", CAUSES)
def test_every_view_gives_the_one_cause_also_after_saving(capture, change, tmp_path):
    change(capture)
    prof = an.load(capture)
    for text in said(prof) + said(an.load(prof.save(tmp_path / "saved.npuprof"))):
        assert [cause for cause in CAUSES.values() if cause in text] == [CAUSES[change]]


@pytest.mark.parametrize(("lost", "kept"), [FILES, FILES[::-1]])
def test_only_the_missing_file_is_named(capture, lost, kept):
    (capture / OUTPUT / lost).unlink()
    prof = an.load(capture)
    assert prof.problems.message.str.contains(lost).sum() == 1
    assert sum(lost in text for text in said(prof)) >= 2
    assert kept not in " ".join(said(prof))


def test_a_quiet_part_and_an_exported_trace_lack_no_file(capture, tmp_path):
    prof = an.load(capture)
    # No block comes or goes between 600 µs and the end of the first step.
    part = prof.select(start_ns=prof.zero_ns + 700_000, end_ns=prof.zero_ns + 900_000)
    assert part.memory_curve().note == "Nothing was allocated or freed in this part of the profile."
    exported = an.load(prof.export(tmp_path / "run.trace.json"))
    assert exported.memory_curve().note.startswith("An exported trace holds no memory.")
