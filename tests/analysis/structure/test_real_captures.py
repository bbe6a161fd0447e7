"""The figures that the captures' sources give, with their markers and without."""

import gzip
import json

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, FORWARD, OUTPUT, edit_rows, writable_copy

QWEN3 = "qwen3-4rank-csv/rank_{}_ascend_pt"


def without_steps(source, folder, tables_only=False):
    capture = writable_copy(source / OUTPUT, folder / OUTPUT)
    for file in capture.iterdir():
        if file.name == "kernel_details.csv":
            edit_rows(file, lambda rows: [row.pop("Step Id") for row in rows] and rows)
        elif file.name == "trace_view.json" and not tables_only:
            file.write_text(json.dumps(unmarked(json.loads(file.read_text()))))
        else:
            file.unlink()
    return an.load(capture)


def unmarked(events):
    return [event for event in events if not event.get("name", "").startswith("ProfilerStep")]


def edited(source, folder, change):
    trace = json.loads(gzip.decompress(source.read_bytes()))
    trace["traceEvents"] = change(trace["traceEvents"])
    (folder / "trace.json").write_text(json.dumps(trace))
    return an.load(folder / "trace.json")


@pytest.mark.parametrize("rank", [0, 2])
def test_each_qwen3_stage_has_14_layers_and_two_micro_batches(captures, tmp_path, rank):
    profile = without_steps(captures / QWEN3.format(rank), tmp_path)
    assert profile.steps[["kind", "tokens"]].to_numpy().tolist() == [["train", 8192]]
    kernels = profile.kernels
    attention = kernels[kernels.type.str.startswith("FlashAttentionScore")]
    counts = attention.groupby(["layer", "phase"]).size().to_dict()
    assert counts == {(n, phase): 2 for n in range(14) for phase in ("backward", "forward")}
    # The layers are built alike, with four weights that each take three products.
    assert set(kernels[kernels.category == "matmul"].groupby("layer").size()) == {2 * 4 * 3}
    assert kernels.groupby("layer").size().nunique() == 1
    assert set(kernels.phase[kernels.type == "ApplyAdamWV2"]) == {"optimizer"}
    loss_ms = kernels.duration_ns[kernels.category == "loss"].sum() / 1e6
    assert loss_ms == pytest.approx(100 if rank else 0, abs=3)


def test_the_msprof_form_has_the_steps_that_torch_npu_marked(captures):
    marked, bare = (
        an.load(path) for path in (captures / FORWARD, *captures.glob(f"{FORWARD}/PROF*"))
    )
    assert (marked.info["steps_from"], bare.info["steps_from"]) == ("markers", "repetition")
    assert (bare.kernels.step + 3).tolist() == marked.kernels.step.tolist()
    assert bare.steps.device_span_ns.tolist() == marked.steps.device_span_ns.tolist()


@pytest.mark.parametrize("tables_only", [False, True])
def test_alexnet_without_its_marker_is_one_step(captures, real, tmp_path, tables_only):
    profile = without_steps(captures / ALEXNET, tmp_path, tables_only)
    assert profile.steps.kind.tolist() == ["train"]
    # Autograd's own record is the truth for the phases that are inferred from names.
    wrong = profile.kernels.phase != real(ALEXNET).kernels.phase
    assert profile.kernels.duration_ns[wrong].sum() < 0.01 * profile.kernels.duration_ns.sum()


@pytest.mark.parametrize("workers", [0, 4])
@pytest.mark.parametrize("kernels_only", [False, True])
def test_resnet_without_markers_has_its_recorded_steps(captures, tmp_path, workers, kernels_only):
    (file,) = captures.glob(f"cuda-2021-resnet50/*_{workers}/*.gz")

    def change(events):
        return [e for e in unmarked(events) if not kernels_only or e.get("cat") == "Kernel"]

    recorded, inferred = an.load(file), edited(file, tmp_path, change)
    assert len(inferred.steps) == len(recorded.steps) == 6
    assert (
        inferred.kernels.step.tolist() == (recorded.kernels.step - recorded.steps.step[0]).tolist()
    )


@pytest.mark.parametrize(("kind", "tokens"), [("decode", 32), ("mixed", 8192)])
def test_vllm_names_its_step(real, kind, tokens):
    profile = real(f"gpu-vllm/{kind}.json.gz")
    assert profile.steps[["kind", "tokens"]].to_numpy().tolist() == [[kind, tokens]]
    assert profile.info["steps_from"] == "framework ranges"
    kernels = profile.kernels
    assert kernels.layer[kernels["name"].str.contains("unified_attention")].tolist() == [*range(24)]
    assert kernels.layer[kernels["name"].str.contains("_swiglu")].tolist() == [*range(24)]


@pytest.mark.parametrize("device", ["h100", "mi300"])
def test_the_order_of_kernels_gives_the_layers_that_the_modules_do(
    captures, real, tmp_path, device
):
    file = f"gpu-qwen-eager/{device}.json.gz"
    bare = edited(
        captures / file, tmp_path, lambda es: [e for e in es if e.get("cat") != "python_function"]
    )
    recorded = real(file).kernels.dropna(subset="step")
    assert recorded.layer.nunique() == 24
    assert bare.ops.module.isna().all()
    assert bare.kernels.layer[recorded.index].tolist() == recorded.layer.tolist()
    is_norm = recorded.category == "norm"
    assert ((bare.kernels.category[recorded.index] == "norm") == is_norm).all()
    assert bare.steps[["kind", "tokens"]].to_numpy().tolist() == [["prefill", 16 * 559]]


def test_work_from_before_the_capture_is_not_outside_the_layers(real):
    counts = real("gpu-qwen-eager/h100.json.gz").top("layer").set_index("name")["count"]
    assert counts["(outside steps)"] == 1465 - 1029


def test_the_gaps_within_a_graph_are_not_the_hosts(real):
    profile = real("gpu-vllm/decode.json.gz")
    # Only four kernels are launched one by one.
    assert 0 < (profile.gaps().cause != "small-kernels").sum() <= 4
