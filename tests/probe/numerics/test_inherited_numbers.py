"""NaN and Inf that were there before the cell, and masks that are there on purpose."""

import pytest

from tests.support.results import shown

ALL_CLEAR = "No operator made a NaN or an Inf."
# 100,000 is beyond float16.
BEFORE = """
def overflowed(value):
    net = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))
    net[0].bias.data[:], net[2].weight.data[0, 0] = 9, value
    return net.half()
high, low, ones = overflowed(1e5), overflowed(-1e5), torch.ones(2, 4).half()
batch = {'x': [(ones.float() * 1e5).half()]}
logits = torch.tensor([[1, -1e5, 2, 3]]).half()
scores, mask = torch.randn(4, 4), torch.full((4, 4), -torch.inf).triu(1)
alibi, covering, q = mask + scores, mask + mask.T + mask[0, 1], torch.randn(1, 1, 4, 8)
covering[1:] = 0
w = torch.ones(3, requires_grad=True); w.grad = torch.full((3,), torch.inf)
"""


@pytest.fixture
def check(notebook):
    notebook.ok(BEFORE)
    return lambda cell: shown(notebook.ok(f"%%npucheck\n{cell};"))


@pytest.mark.parametrize(
    ("cell", "name"),
    [
        ("high(ones).sum()", "high[2].weight"),
        ("high(ones).softmax(-1)", "high[2].weight"),
        ("low(ones).softmax(-1)", "low[2].weight"),
        ("with torch.inference_mode(): low(ones).softmax(-1)", "low[2].weight"),
        ("batch['x'][0].sigmoid()", "batch['x'][0]"),
        ("(logits / 2).softmax(-1)", "logits"),
        ("logits[0]", "logits"),
        ("torch.optim.SGD([w], 0.1).step()", "w.grad"),
    ],
)
def test_what_came_in_bad_is_named_and_no_mask_is_blamed(check, cell, name):
    text = check(cell)
    assert f"It came in with `{name}`" in text
    assert ALL_CLEAR not in text and "mask" not in text


@pytest.mark.parametrize(
    "cell",
    [
        "(scores + mask).softmax(-1)",
        "(scores + alibi).softmax(-1)",
        "nn.functional.scaled_dot_product_attention(q, q, q, alibi)",
        "torch.where(mask < 0, torch.tensor(-torch.inf), scores).softmax(-1)",
        "nn.functional.cross_entropy(scores + mask, torch.tensor([0, 0, 0, 0]))",
    ],
)
def test_a_mask_is_only_noted(check, cell):
    text = check(cell)
    assert ALL_CLEAR in text and "minus infinity" in text and "Warning" not in text


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (
            "nn.functional.cross_entropy(scores + mask, torch.tensor([3, 3, 3, 3])).item()",
            "`mask` reached aten::nll_loss_forward",
        ),
        ("scores.sum() * torch.inf", "the cell's value is not finite"),
        ("(scores.abs() + 1 + mask).half() * 6e4 * 9", "The first Inf comes from aten::mul"),
        ("(scores + covering).softmax(-1)", "masked throughout"),
    ],
)
def test_an_infinity_that_was_meant_can_still_do_harm(check, cell, words):
    text = check(cell)
    assert words in text and ALL_CLEAR not in text


@pytest.mark.parametrize("shift", ["1e6", "-1e6"])
def test_an_overflow_before_a_softmax_is_no_mask(check, shift):
    text = check(f"(scores + {shift}).half().softmax(-1)")
    assert "the first NaN comes from aten::_softmax" in text and "mask" not in text


def test_odd_objects_among_the_variables_do_not_fail_the_cell(notebook, check):
    notebook.ok("""
import asyncio
class Lazy(list):
    def __getitem__(self, at): raise OSError
    __iter__ = None
task, lazy = asyncio.ensure_future(asyncio.sleep(0)), Lazy([1])
""")
    assert "high[2].weight" in check("high(ones).sum()")
