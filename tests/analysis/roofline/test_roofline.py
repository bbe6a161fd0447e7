import pytest

from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, FORWARD, RESNET
from tests.support.synthetic.timelines import Timeline

QWEN = "qwen3-4rank-csv/rank_0_ascend_pt"


def row(table, name, shapes):
    (found,) = table[
        (table["name"] == name) & table.input_shapes.str.startswith(shapes)
    ].itertuples()
    return found


def test_qwens_matmul_has_the_known_rate(real):
    table = real(QWEN).roofline()
    known = row(table, "MatMulV3", "4096,1024;6144,1024")
    assert known.mean_us == pytest.approx(238.8, abs=0.05)
    assert known.tflop_per_s == pytest.approx(215.8, abs=0.05)
    assert known.moved_bytes == 2 * (4096 * 1024 + 6144 * 1024 + 4096 * 6144)
    assert known.bound == "compute"
    assert row(table, "MatMulV3", "4096,1024;4096,3072").flops == 2 * 1024 * 3072 * 4096
    assert row(table, "Mul", "220233216").bound == "memory"
    assert table.total_us.sum() == pytest.approx(231_290.1)


def test_the_busiest_pipe_is_that_of_the_vendors_table(real):
    table = real(QWEN).roofline()
    assert row(table, "FlashAttentionScore", "4096").busiest_pipe == "aic_scalar"
    assert row(table, "FlashAttentionScoreGrad", "4096").busiest_pipe == "aic_fixpipe"
    advice = real(QWEN).advice().set_index("rule")
    assert not any("FlashAttention" in name for name in advice.operators["memory-bound"])


def test_causal_attention_counts_half(real):
    table, full = real(QWEN).roofline(), 2 * 16 * 4096 * 4096 * (128 + 128)
    assert row(table, "FlashAttentionScore", "4096").flops == full / 2
    assert row(table, "FlashAttentionScoreGrad", "4096").flops == full / 2 * 2.5


def test_without_peaks_there_are_rates_and_no_shares(real):
    table = real(QWEN).roofline()
    assert table[["compute_share", "bandwidth_share"]].isna().all(axis=None)
    assert "peak_tflops" in table.attrs["notes"][0]
    given = row(real(QWEN).roofline(peak_tflops=400), "MatMulV3", "4096,1024;6144,1024")
    assert given.compute_share == pytest.approx(215.8 / 400, abs=0.001)


def test_the_peak_follows_from_the_device_information(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.hardware(cube=24, mhz=1800)
    square = {"shapes": "1000,1000;1000,1000", "output": "1000,1000"}
    timeline.kernel("MatMul", 0, 10, types="FLOAT16;FLOAT16", **square)
    timeline.kernel("QuantBatchMatmulV3", 20, 8, types="INT8;INT8", **square)
    timeline.kernel("Add", 40, 5, types="FLOAT16;FLOAT16", **square)
    shares = timeline.load().roofline().compute_share
    assert shares[:2].tolist() == pytest.approx([200 / 353.9, 250 / 707.8], abs=1e-3)
    assert shares[2:].isna().all()


def test_convolutions_leave_out_the_padding_of_private_layouts(real):
    first_layer = 2 * 32 * 55 * 55 * 64 * 3 * 11 * 11
    table = real(ALEXNET).roofline()
    assert row(table, "Conv2D", "32,1,224,224,8").flops == first_layer
    assert row(table, "Conv2DBackpropFilter", "32,1,224,224,8").flops == first_layer
    assert row(table, "Conv2DBackpropInput", "4;200,12").flops == 2 * 32 * 27 * 27 * 192 * 64 * 25


def test_level0_is_counted_from_operator_shapes(real):
    def flops(name):
        products = real(name).roofline().query("kind in ('matmul', 'convolution')")
        return (products.flops * products["count"]).sum()

    assert flops(ALEXNET_LEVEL0) == flops(ALEXNET)


def test_resnet50_has_its_published_operation_count(real):
    # torchvision documents 4.09 G multiply-adds per image; the capture has 6 batches of 32.
    forward = real(RESNET).roofline().query("name in ('aten::convolution', 'aten::addmm')")
    assert (forward.flops * forward["count"]).sum() / 2 / 192 == pytest.approx(4.09e9, rel=0.001)


def test_tiny_kernels_are_launch_bound(real):
    assert set(real(FORWARD).roofline().bound) == {"launch"}


@pytest.mark.parametrize(
    ("kind", "columns", "flops"),
    [
        ("BatchMatMulV2", {"shapes": "6,20,10;6,20,30", "output": "6,10,30"}, 2 * 6 * 10 * 20 * 30),
        ("BatchMatMulV2", {"shapes": "10,20;6,20,30", "output": "6,10,30"}, 2 * 6 * 10 * 20 * 30),
        ("GroupedMatmul", {"shapes": "50,20;4,20,30", "output": "50,30"}, 2 * 50 * 20 * 30),
        ("GroupedMatmul", {"shapes": "50,20;50,30", "output": "4,20,30"}, 2 * 50 * 20 * 30),
        (
            "MatMul",
            {
                **{"shapes": "4,2,16,16;3,4,16,16", "formats": "FRACTAL_NZ;FRACTAL_NZ"},
                **{"output": "3,2,16,16", "output_formats": "FRACTAL_NZ"},
            },
            2 * 32 * 64 * 48,
        ),
        (
            "FlashAttentionScore",
            {
                **{
                    "shapes": "2,4,10,16;2,4,30,16;2,4,30,16",
                    "output": "2,4,10,8;2,4,10,8;;2,4,10,16",
                },
                "output_types": "FLOAT;FLOAT;FLOAT16;FLOAT16",
            },
            2 * 2 * 4 * 10 * 30 * 32,
        ),
        ("FlashAttentionScore", {"shapes": "99,4,16;99,4,16;99,4,16", "output": "99,4,8"}, None),
        ("MatMul", {"shapes": "-1,20;20,30", "output": "-1,30"}, None),
        ("Conv2D", {"shapes": "1,2", "output": "0,0,0,0"}, None),
    ],
)
def test_other_layouts(tmp_path, kind, columns, flops):
    timeline = Timeline(tmp_path)
    timeline.kernel(kind, 0, 10, **columns)
    assert timeline.load().roofline().flops.dropna().tolist() == ([flops] if flops else [])


def test_without_shapes_it_names_the_option(real):
    table = real("cuda-2023-alexnet").roofline()
    assert table.empty
    assert "record_shapes=True" in table.attrs["notes"][0]


@pytest.mark.parametrize("peak", [0, -1, float("nan"), float("inf"), "300", True])
def test_a_bad_peak_is_refused(real, peak):
    with pytest.raises(ValueError, match=r"peak_tflops must be a (positive )?number"):
        real(FORWARD).roofline(peak_tflops=peak)
