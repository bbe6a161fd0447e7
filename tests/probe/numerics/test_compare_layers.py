import copy
import math

import pytest
import torch
from torch import nn

import asc_notebook as an


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(16, 4)
    )


def linear(*rows):
    layer = nn.Linear(len(rows[0]), len(rows), bias=False)
    layer.weight.data = torch.tensor(rows)
    return layer


def text_of(result):
    return result._repr_mimebundle_()["text/plain"]


def test_the_measures_match_a_sum_on_paper():
    # (3, 4) against (4, 3).
    result = an.compare_layers(linear([3.0], [4.0]), linear([4.0], [3.0]), torch.ones(1, 1))
    measures = result.table[["cosine", "max_abs_error", "mean_abs_error", "relative_error"]]
    assert measures.iloc[0].tolist() == pytest.approx([24 / 25, 1, 1, math.sqrt(2) / 5])
    assert result.first.module == "Linear"


def test_fp16_is_within_its_tolerance_until_a_layer_is_damaged():
    reference, inputs = network(), torch.randn(32, 8)
    model = copy.deepcopy(reference).half()
    healthy = an.compare_layers(model, reference, inputs)
    assert healthy.table.module.tolist() == ["0", "1", "2", "3", "4", "Sequential"]
    assert (healthy.first, healthy.tolerance) == (None, 0.01)
    assert "cpu float16 against cpu float32" in text_of(healthy)
    assert an.compare_layers(model, reference, inputs, tolerance=1e-6).first.module == "0"
    model[1].weight.data *= 1.1
    damaged = an.compare_layers(model, reference, inputs)
    assert damaged.first.module == "1"
    assert damaged.first.relative_error == pytest.approx(0.1, rel=0.02)
    assert "1 (BatchNorm1d) is the first layer past" in text_of(damaged)
    assert damaged.figure.renderers


def test_an_overflow_is_past_any_tolerance_and_shared_infinities_are_no_error():
    reference = linear([300.0])
    result = an.compare_layers(copy.deepcopy(reference).half(), reference, torch.tensor([[300.0]]))
    assert result.first.note == "NaN or Inf in 1 of 1 values"
    assert "NaN or Inf" in text_of(result)
    masked = an.compare_layers(nn.Identity(), nn.Identity(), torch.tensor([1, -math.inf]))
    assert masked.table[["cosine", "relative_error"]].iloc[0].tolist() == [1, 0]


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.table = network(), nn.Embedding(3, 8, max_norm=0.1)
        self.register_buffer("calls", torch.zeros(()))
        self.seen = []

    def forward(self, x, *, ids, fail=False):
        self.calls += 1
        self.last = x.add_(torch.rand(()))
        self.seen.append(x)
        out = self.inner(x + self.table(ids))
        if fail:
            raise KeyError
        return {"out": out, "more": (self.inner(x), None)}


@pytest.mark.parametrize("fail", [False, True])
def test_neither_the_models_nor_the_inputs_nor_the_random_state_change(fail):
    models, x = [Restless(), Restless()], torch.ones(3, 8)
    models[0].inner[1].eval()
    states, seed = [copy.deepcopy(model.state_dict()) for model in models], torch.get_rng_state()
    modes = [module.training for model in models for module in model.modules()]
    if fail:
        with pytest.raises(KeyError):
            an.compare_layers(*models, x, ids=torch.arange(3), fail=True)
    else:
        result = an.compare_layers(*models, x, ids=torch.arange(3))
        assert result.table.relative_error.max() == 0
        assert result.table.query("module == 'inner.0'").call.tolist() == [1, 2]
    assert modes == [module.training for model in models for module in model.modules()]
    for model, state in zip(models, states, strict=True):
        torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
        assert not model.seen and not hasattr(model, "last")
        assert not any(module._forward_hooks for module in model.modules())
    assert x.eq(1).all() and torch.equal(seed, torch.get_rng_state())


def test_different_structures_are_reported():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU())
    result = an.compare_layers(model, nn.Sequential(nn.Linear(2, 4)), torch.ones(1, 2))
    assert result.first.note == "the reference has shape 1,4"
    assert "only in the model, so are not compared: 1." in text_of(result)


def test_a_compiled_model_is_matched_by_its_plain_names():
    model = torch.compile(network(), backend="eager")
    result = an.compare_layers(model, network(), torch.ones(2, 8))
    assert (len(result.table), result.first, len(result.problems)) == (6, None, 0)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (torch.relu, {}, "must be a torch.nn.Module"),
        (nn.LazyLinear(2), {}, "lazy modules"),
        (nn.Linear(2, 2, device="meta"), {}, "meta device"),
        (nn.ReLU(), {"tolerance": -1}, "tolerance must be"),
        (nn.ReLU(), {"tolerance": math.nan}, "tolerance must be"),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        an.compare_layers(model, nn.ReLU(), torch.ones(2), **options)
