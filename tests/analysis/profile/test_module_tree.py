from dataclasses import replace

import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.module_tree import folded_names
from tests.support.captures import ALEXNET
from tests.support.synthetic.profiles import profile_of

H100 = "gpu-qwen-eager/h100.json.gz"


def of_modules(*rows):
    """Each row is a module, its parent, its one operator and that operator's time in µs."""
    ops = [
        {"module": module, "name": name, "start_ns": at * 100_000, "step": 0}
        | dict.fromkeys(("duration_ns", "self_ns"), us * 1000)
        for at, (module, _, name, us) in enumerate(rows)
    ]
    parents = {module: parent for module, parent, *_ in rows if parent}
    steps = [{"step": 0, "start_ns": 0, "duration_ns": len(rows) * 100_000}]
    data = profile_of("cpu", ops=ops, steps=steps)._data
    return an.Profile(replace(data, module_parents=parents))


@pytest.fixture(scope="module")
def live():
    rows = [("Model", None, "aten::arange", 1), ("head", "Model", "aten::linear", 50)]
    for layer in ("body.layers.0", "body.layers.1", "body.layers.10"):
        rows += [(layer, "Model", "aten::add", 2), (f"{layer}.ln_1", layer, "aten::layer_norm", 3)]
        rows += [(f"{layer}.mlp", layer, "aten::mul", 4)]
        rows += [(f"{layer}.mlp.0", f"{layer}.mlp", "aten::linear", 20)]
        rows += [(f"{layer}.mlp.1", f"{layer}.mlp", "aten::relu", 5)]
    return of_modules(*rows)


def totals(profile, **options):
    return profile.top("module", **options).set_index("name").total_us.to_dict()


def test_a_module_has_its_childrens_time_and_a_shallower_one_keeps_its_own(live):
    assert totals(live, depth=0) == {"Model": 153}
    layers = dict.fromkeys(("body.layers.0", "body.layers.1", "body.layers.10"), 34)
    assert totals(live, depth=1) == {"Model": 1, "head": 50, **layers}
    assert totals(live, depth=9) == totals(live)


def test_repeats_fold_but_the_unlike_children_of_a_sequential_do_not(live):
    rest = {"Model": 1, "head": 50, "body.layers.*": 6, "body.layers.*.ln_1": 9}
    assert totals(live, depth=2, fold=True) == rest | {"body.layers.*.mlp": 87}
    parts = {"body.layers.*.mlp": 12, "body.layers.*.mlp.0": 60, "body.layers.*.mlp.1": 15}
    assert totals(live, fold=True) == rest | parts


@pytest.mark.parametrize(
    ("glob", "total_us"),
    [
        ("body.layers.1", 34),
        ("body.layers.*.mlp", 87),
        ("layers.*.mlp", 87),
        ("body.layers", 102),
        ("*.mlp.0", 60),
        ("Model", 153),
    ],
)
def test_a_module_is_selected_with_its_children(live, glob, total_us):
    assert live.select(module=glob).top().total_us.sum() == total_us


def test_a_wrong_module_lists_the_folded_ones(live):
    with pytest.raises(ValueError, match=r"'attn'.*Model, head, body.layers.\*, body.layers.\*.ln"):
        live.select(module="attn")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "type", "depth": 1}, "go with by='module'"),
        ({"by": "layer", "fold": True}, "go with by='module'"),
        ({"by": "module", "depth": -1}, "negative"),
        ({"by": "module", "peak_tflops": 300}, "goes with by='category'"),
    ],
)
def test_options_of_another_grouping_are_refused(live, options, message):
    with pytest.raises(ValueError, match=message):
        live.top(**options)


def test_the_profilers_names_fold_under_their_parents(real):
    profile, layer = real(H100), "Qwen2Model_0.Qwen2DecoderLayer_*"
    names = folded_names(profile._data)
    # A layer has four projections in its attention and then three in its feed-forward part.
    assert names["Linear_17"] == f"{layer}.Qwen2Attention_*.Linear_*"
    assert names["Linear_18"] == f"{layer}.Qwen2MLP_*.Linear_*"
    assert names["Qwen2RMSNorm_48"] == "Qwen2RMSNorm_48"
    table = profile.top("module", depth=2, fold=True).set_index("name")
    assert len(table) == 9
    assert table.total_us.drop("(unattributed)").sum() == pytest.approx(31_760.058)
    # Each of the 24 has three products, an activation and a multiplication.
    assert table["count"][f"{layer}.Qwen2MLP_*"] == 24 * 5
    assert len(profile.select(module=names["Linear_18"]).kernels) == 24 * 3


def test_alexnets_two_sequentials_stay_apart(real):
    table = real(ALEXNET).top("module", fold=True).set_index("name")
    assert table["count"]["Sequential_0.Conv2d_*"] == 5 * 4 + 4 * 11 + 6
    assert "Sequential_1.ReLU_*" in table.index
    assert table.total_us.sum() == pytest.approx(114_865.613)
