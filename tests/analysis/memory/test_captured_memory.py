import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, FORWARD, OUTPUT, RESNET, read_rows

MIB = 2**20


def text_of(report):
    return report._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize("name", [ALEXNET, "alexnet-db-level1/rank0_ascend_pt"])
def test_the_peak_is_that_of_pytorchs_allocator_alone(real, name):
    report = real(name).memory_report()
    assert report.peak_bytes == 1_245_688_832
    assert set(report.curve.component) == {"PTA"}
    assert not report.blocks.op.str.startswith("cann::").any()
    for by in ("line", "kind", "module", "op"):
        assert report.at_peak(by).size_bytes.sum() == 1_245_688_832
    assert "never added" in text_of(report)


# AlexNet's first sample is a release. Qwen's is the allocation of 512 bytes.
@pytest.mark.parametrize(
    ("name", "baseline", "frees_before_peak"),
    [(ALEXNET, 981_462_016, True), ("qwen3-4rank-csv", 4_514_075_136 - 512, False)],
)
def test_blocks_explain_the_vendors_own_totals(captures, name, baseline, frees_before_peak):
    folder = sorted((captures / name).rglob(f"{OUTPUT}/operator_memory.csv"))[0]
    listed = [row for row in read_rows(folder) if not row["Name"].startswith("cann::")]
    samples = read_rows(folder.with_name("memory_record.csv"))
    curve = [
        float(row["Total Allocated(MB)"]) * MIB for row in samples if row["Component"] == "PTA"
    ]
    left = sum(
        float(row["Size(KB)"]) * 1024 for row in listed if not row["Release Time(us)"].strip()
    )

    report = an.load(folder.parents[1]).memory_report()
    assert report.baseline_bytes == baseline
    assert report.freed_bytes == baseline + left - curve[-1] >= 0
    assert report.left_bytes == report.lifetimes().left_bytes.sum() == left
    assert (
        report.peak_bytes == max(float(r["Allocation Total Allocated(MB)"]) for r in listed) * MIB
    )
    # What no block explains at the peak is what was there before, less what was freed of it.
    older = report.at_peak().set_index("name").size_bytes["(there at the start)"]
    assert older == (curve[-1] - left if frees_before_peak else baseline)


def test_a_selection_counts_earlier_blocks_as_its_baseline(real):
    profile = real(RESNET)
    step = profile.select(step=int(profile.steps.step.iloc[2]))
    report = step.memory_report()
    assert report.peak_bytes == step.memory.allocated_bytes.max()
    final = report.baseline_bytes + report.left_bytes - report.freed_bytes
    assert final == step.memory.allocated_bytes.iloc[-1]
    assert report.at_peak("kind")["name"][0] == "activations"


def test_a_capture_without_memory_names_the_option(real):
    report = real(FORWARD).memory_report()
    assert report.peak_bytes is None
    assert report.at_peak().empty and report.lifetimes().empty
    assert "profile_memory=True" in text_of(report)


def test_without_the_table_of_blocks_the_rise_is_not_called_baseline(copy_of):
    capture = copy_of()
    (capture / OUTPUT / "operator_memory.csv").unlink()
    report = an.load(capture).memory_report()
    assert report.at_peak().size_bytes.tolist() == [981_462_016, 1_245_688_832 - 981_462_016]
    assert [report.allocated_bytes, report.left_bytes, report.freed_bytes] == [None] * 3
    assert "lists no blocks" in text_of(report)


def test_an_unknown_grouping(real):
    with pytest.raises(ValueError, match="by must be one of line, kind"):
        real(ALEXNET).memory_report().at_peak("colour")
