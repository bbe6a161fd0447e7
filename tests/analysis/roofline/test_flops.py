import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.summary import summarize
from asc_notebook.analysis.profile.top import top
from asc_notebook.analysis.profile.workload import Workload
from asc_notebook.analysis.roofline.flops import facts, with_rates
from asc_notebook.analysis.roofline.peaks import peaks_of
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0
from tests.support.synthetic.language_model import HIDDEN, VOCABULARY, WIDE, LanguageModel
from tests.support.synthetic.timelines import Timeline

SQUARE = {"shapes": "1000,1000;1000,1000", "output": "1000,1000"}


def peaks(profile, tflops=None, gb_per_s=None):
    return peaks_of(profile.info, tflops, gb_per_s)


def summary(profile, **given):
    return summarize(profile._data, peaks(profile, **given))


def by_category(profile, **given):
    return with_rates(top(profile._data, "category"), profile._data, peaks(profile, **given))


def phrases(profile, **given):
    return facts(Workload(profile._data), peaks(profile, **given))


def decode(timeline):
    """The profile, with its one step taken as a decode of one token."""
    profile = timeline.load()
    profile._data.steps[["kind", "tokens"]] = "decode", 1
    return profile


@pytest.mark.parametrize(("rank", "head"), [(0, 0), (2, 7.647)])
def test_qwen3_has_the_flops_worked_out_on_paper(real, rank, head):
    profile = real(f"qwen3-4rank-csv/rank_{rank}_ascend_pt")
    found, total = summary(profile, tflops=320), 10.823 + 6.735 + head
    assert found.flops / 1e12 == pytest.approx(total, abs=0.001)
    assert found.mfu == pytest.approx(total / 0.81 / 320, rel=0.001)
    assert "flops_are_lower_bound" not in found
    rows = by_category(profile).set_index("name").tflop.dropna().to_dict()
    assert rows == pytest.approx({"matmul": 10.823 + head, "attention": 6.735}, abs=0.001)


@pytest.mark.parametrize("device", ["h100", "mi300"])
def test_an_eager_prefill_counts_causal_attention_half(real, device):
    matmul = 24 * 2 * 16 * 559 * (4 * 1024 * 1024 + 3 * 1024 * 2816)
    attention = 24 * 16 * 16 * 559 * 559 * 2 * (64 + 64) // 2
    rotary_angles = 2 * 32 * 559
    found = summary(real(f"gpu-qwen-eager/{device}.json.gz"))
    assert found.flops == matmul + attention + rotary_angles
    assert "causal" in found.attrs["note"]


def test_kernels_from_before_the_capture_do_not_dilute_a_categorys_rate(real):
    row = by_category(real("gpu-qwen-eager/h100.json.gz")).set_index("name").loc["matmul"]
    # The step's 168 matmuls do 5.5145 TFLOP in 8,854.7 µs.
    assert row.tflop_per_s == pytest.approx(5.5145 / 8854.7e-6, rel=0.001)
    assert row.flops_known_share < 0.8


def test_kernels_and_operators_give_the_same_flops(real):
    assert summary(real(ALEXNET)).flops == summary(real(ALEXNET_LEVEL0)).flops > 0


@pytest.mark.parametrize("name", ["decode", "mixed"])
def test_the_head_of_a_replayed_graph_does_not_pass_for_the_step(real, name):
    profile = real(f"gpu-vllm/{name}.json.gz")
    found = summary(profile, tflops=1000, gb_per_s=5000)
    assert found[["flops", "tflop_per_s", "mfu"]].isna().all()
    assert "weight_bytes" not in found
    assert by_category(profile).tflop.isna().all()
    assert phrases(profile, tflops=1000, gb_per_s=5000) == []


def test_only_products_count_and_int8_has_twice_the_peak(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("MatMulV2", 0, 100, types="FLOAT16;FLOAT16", **SQUARE)
    timeline.kernel("QuantBatchMatmulV3", 100, 100, types="INT8;INT8", **SQUARE)
    timeline.kernel("SigmoidGrad", 200, 200, types="FLOAT16;FLOAT16", **SQUARE)
    found = summary(timeline.load(), tflops=10)
    # At their peaks the two would take 200 µs and 100 µs of the step's 1,000.
    assert found[["flops", "tflop_per_s", "mfu"]].tolist() == pytest.approx([4e9, 4, 0.3])
    assert found.flops_known_share == 0.5
    assert "flops_are_lower_bound" not in found


def test_without_shapes_or_a_peak_the_figures_are_there_and_unknown(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("MatMulV2", 0, 100)
    found = timeline.load().summary()
    assert found[["flops", "tflop_per_s", "mfu", "peak_tflops"]].isna().all()
    assert "shapes" in found.attrs["note"]


def test_a_device_that_runs_behind_the_host_sets_the_length(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("MatMulV2", 0, 4000, types="FLOAT16;FLOAT16", **SQUARE)
    assert timeline.load().summary().tflop_per_s == pytest.approx(0.5)


def test_a_served_model_has_each_kind_apart_and_a_floor(tmp_path):
    model = LanguageModel(layers=4).serve(200, 2, us=500)
    for _ in range(5):
        model.serve(2, 2)
    profile = model.load(tmp_path)
    weights = 4 * (4 * HIDDEN * HIDDEN + 3 * HIDDEN * WIDE) + HIDDEN * VOCABULARY
    found = summary(profile, tflops=100, gb_per_s=1000)
    assert (found.kind, found.prefill_steps, found.decode_steps) == ("decode", 1, 5)
    assert found.step_us == found.decode_step_us < found.prefill_step_us - 4 * 490
    assert found.tokens_per_s == pytest.approx(2e6 / found.step_us)
    assert (found.flops, found.weight_bytes) == (2 * 2 * weights, 2 * weights)
    assert found.weight_floor_us == pytest.approx(2 * weights / 1e6)
    # No shape tells how long a paged attention's sequences are.
    assert found.flops_are_lower_bound
    rate, floor = phrases(profile, tflops=100, gb_per_s=1000)
    assert rate.startswith("At least")
    assert "66.3 µs" in floor
    assert pd.isna(by_category(profile).set_index("name").tflop["attention"])
    # A floor that the steps beat is no floor.
    assert pd.isna(summary(profile, gb_per_s=10).weight_floor_us)


@pytest.mark.parametrize(
    ("kind", "shapes", "types", "formats", "output", "flops", "weight_bytes"),
    [
        ("QuantBatchMatmulV3", "1,64;4,4,16,32", "INT8;INT8", "ND;FRACTAL_NZ", "1,128", 1, 8192),
        ("WeightQuantBatchMatmulV2", "1,64;64,16", "FLOAT16;INT32", "ND;ND", "1,128", 1, 4096),
        ("MatMulV2", "4,1,16,16;128,64", "FLOAT16;FLOAT16", "FRACTAL_NZ;ND", "1,128", 1, 16384),
        ("GroupedMatmul", "2,64;8,64,128", "INT8;INT8", "ND;ND", "2,128", 2, 8192),
        ("BatchMatMulV2", "4,1,64;4,64,128", "FLOAT16;FLOAT16", "ND;ND", "4,1,128", 4, None),
    ],
)
def test_the_weights_that_a_product_reads(
    tmp_path, kind, shapes, types, formats, output, flops, weight_bytes
):
    """Each row is multiplied by a matrix of 64 × 128."""
    timeline = Timeline(tmp_path)
    timeline.kernel(kind, 0, 100, shapes=shapes, types=types, formats=formats, output=output)
    found = decode(timeline).summary()
    assert (found.flops, found.get("weight_bytes")) == (flops * 2 * 64 * 128, weight_bytes)
    assert ("weights_are_lower_bound" in found) == (kind == "GroupedMatmul")


def test_a_token_padded_to_a_block_counts_once(tmp_path):
    timeline, blocks = Timeline(tmp_path), "FRACTAL_NZ"
    inputs = {"shapes": "4,1,16,16;8,4,16,16", "formats": f"{blocks};{blocks}"}
    timeline.kernel("MatMulV2", 0, 100, **inputs, output="8,1,16,16", output_formats=blocks)
    assert decode(timeline).summary().flops == 2 * 64 * 128
    assert pd.isna(timeline.load().summary().flops)


@pytest.mark.parametrize(
    ("router", "logits", "is_known"),
    [
        ("MoeGatingTopK", "4,8", True),
        ("MoeGatingTopK", "4,64", False),
        ("MoeDistributeDispatchV2", "4,64", False),
    ],
)
def test_a_buffer_for_some_of_the_experts_has_unknown_flops(tmp_path, router, logits, is_known):
    timeline = Timeline(tmp_path)
    timeline.kernel(router, 0, 10, shapes=logits)
    timeline.kernel("GroupedMatmul", 10, 100, shapes="32,64;8,64,128", output="32,128")
    assert pd.notna(timeline.load().summary().flops) == is_known


@pytest.mark.slow
def test_a_live_generate_has_the_flops_and_weights_of_its_model():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=500, **sizes, **heads)
    )
    # Older releases of transformers run the head on the whole prompt.
    head_rows = []
    model.lm_head.register_forward_pre_hook(lambda _, inputs: head_rows.append(inputs[0].shape[1]))
    with an.profile(device="cpu") as recording:
        model.generate(torch.arange(3, 23)[None], min_new_tokens=4, max_new_tokens=4)
    layers, head = 2 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 128), 64 * 500
    found = recording.profile.summary()
    assert found.weight_bytes == 4 * (layers + head)
    # The decodes attend to 21, 22 and 23 tokens. The rotary angles may be a product in each layer.
    assert found.flops == pytest.approx(2 * (layers + head) + 2 * 4 * 64 * 22, abs=32)
    prefill = summarize(recording.profile._data, kind="prefill")
    attention = 2 * 4 * 64 * 20 * 20 / 2
    matmuls = 2 * (20 * layers + head_rows[0] * head)
    assert prefill.flops == pytest.approx(matmuls + attention, abs=32 * 20)
