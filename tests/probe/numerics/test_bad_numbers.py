import pytest

from tests.support.results import shown

FIRST = "(f := _npucheck.first) and (f.kind, f.op, f.node, f.module, f.line)"
MASK = "mask = torch.full((4, 4), float('-inf')).triu(1); scores = torch.randn(4, 4)"


def first(kernel, cell):
    reply = kernel.ok(f"%%npucheck\n{cell}")
    return kernel.value(FIRST), shown(reply)


def test_an_fp16_overflow_is_located_with_shapes_and_ranges(notebook):
    count = notebook.ok(
        "class Net(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.blocks = nn.ModuleList(nn.Linear(4, 4, bias=False) for _ in range(3))\n"
        "    def forward(self, t):\n"
        "        for block in self.blocks:\n"
        "            t = block(t)\n"
        "        return t - t\n"
        "net = Net().half()\n"
        "for p in net.parameters(): nn.init.constant_(p, 100)"
    ).count
    found, text = first(notebook, "net(torch.ones(2, 4).half());")
    # 4 * 100 = 400 after one block, and 160,000 after two.
    assert found == ("Inf", "aten::mm", None, "blocks.1", 7)
    assert notebook.value("_npucheck.first.file") == f"In [{count}]"
    assert notebook.value("[tuple(v)[1:5] for v in _npucheck.first.inputs]") == [
        ((2, 4), "float16", 400, 400),
        ((4, 4), "float16", 100, 100),
    ]
    assert "t = block(t)" in text and "65,504" in text


def test_a_nan_of_the_backward_pass_goes_to_its_forward_line(notebook):
    notebook.ok("class Root(nn.Module):\n    def forward(self, t):\n        return t.sqrt()")
    found, text = first(
        notebook,
        "net = nn.Sequential(nn.Identity(), Root())\nw = torch.zeros(3, requires_grad=True)\n"
        "loss = (net(w) * 0).sum()\nloss.backward()",
    )
    assert found == ("NaN", "aten::div", "SqrtBackward0", "1", 3)
    assert "in the backward pass" in text


def test_a_harmless_inf_does_not_hide_a_later_overflow(notebook):
    buckets = "at = torch.arange(4.0); at.where(at < 2, at.log()); at.log()"
    found, text = first(notebook, f"{buckets};")
    assert found[:2] == ("Inf", "aten::log") and "No NaN followed" in text and "Later" not in text
    _, text = first(notebook, f"{buckets}\nbig = (at * 1e4).half() * 9\nbig - big;")
    assert "Later, another Inf comes from aten::mul" in text and "float16 ends" in text
    assert "Later, the first NaN comes from aten::sub" in text and "No NaN followed" not in text


ALARMS = {
    "fully masked row": (
        f"{MASK}\nmask[0] = float('-inf')\n(scores + mask).softmax(-1);",
        ("NaN", "aten::_softmax", None, None, 4),
    ),
    "in place": ("t = torch.tensor([-1.0, 4])\nt.sqrt_();", ("NaN", "aten::sqrt_", None, None, 3)),
    "cast": ("torch.tensor([1e5]).half();", ("Inf", "aten::_to_copy", None, None, 2)),
    "negative overflow": ("torch.tensor([-6e4]).half() * 2;", ("Inf", "aten::mul", None, None, 2)),
    "into a buffer that holds NaN": (
        "out = torch.full((2,), torch.nan)\ntorch.log(-torch.ones(2), out=out);",
        ("NaN", "aten::log", None, None, 3),
    ),
    "after filling an empty tensor": (
        "t = torch.empty(2, 3)\nt[0] = 0; t[1] = 1\nt / t;",
        ("NaN", "aten::div", None, None, 4),
    ),
    "in the filled part of an empty tensor": (
        "t = torch.empty(9, 3)\nt[0] = 0\nt[0] / t[0];",
        ("NaN", "aten::div", None, None, 4),
    ),
    "foreach": (
        "ts = [torch.full((2,), torch.nan), -torch.ones(2)]\ntorch._foreach_sqrt_(ts);",
        ("NaN", "aten::_foreach_sqrt_", None, None, 3),
    ),
    "inference mode": (
        "with torch.inference_mode():\n    (x * 1e6).to(torch.float16)",
        ("Inf", "aten::to", None, None, 3),
    ),
    "gradient that is dropped": (
        "w = torch.zeros(1, requires_grad=True)\ny = w.sqrt()\ntorch.autograd.grad(y, w);",
        ("Inf", "aten::div", "SqrtBackward0", None, 3),
    ),
    "custom backward": (
        "class F(torch.autograd.Function):\n"
        "    forward = staticmethod(lambda ctx, t: t + 1)\n"
        "    backward = staticmethod(lambda ctx, g: (-g).log())\n"
        "F.apply(model[2].bias).sum().backward()",
        ("NaN", "aten::log", "FBackward", None, 4),
    ),
    "complex": (
        "1 / torch.zeros(2, dtype=torch.cfloat);",
        ("NaN", "aten::reciprocal", None, None, 2),
    ),
}


@pytest.mark.parametrize(("cell", "expected"), ALARMS.values(), ids=ALARMS)
def test_alarms(notebook, cell, expected):
    assert first(notebook, cell)[0] == expected


# What `empty` holds is up to chance, so these put known garbage there behind the back of torch.
GARBAGE = "t = torch.empty(64); import ctypes; ctypes.memset(t.data_ptr(), {byte}, 256)\n"
QUIET = {
    "attention mask": (
        f"{MASK}\n(scores + mask).softmax(-1); scores.masked_fill(mask < 0, -torch.inf)"
    ),
    "lowest number as a mask": (
        "low = torch.full((4,), torch.finfo(torch.half).min).half()\n"
        "low + low; torch.full((4,), -1e9).half()"
    ),
    "empty with NaN": GARBAGE.format(byte=255) + "t[:3] = 1; t.clone(); t.normal_()",
    "empty that overflows": GARBAGE.format(byte=126) + "t[:3] = 1; t.half() * 0; t * t",
    "ignored addend": "torch.addmm(torch.full((32, 32), torch.nan), x, x.T, beta=0)",
    "formula that masks its own NaN": "torch.zeros(3, requires_grad=True).norm().backward()",
    "ctc": (
        "p = torch.randn(9, 1, 5, requires_grad=True).log_softmax(2)\n"
        "nn.functional.ctc_loss(p, torch.tensor([[1, 2]]), [9], [2]).backward()"
    ),
    "unusual tensors": (
        "torch.eye(3).to_sparse() * 2; torch.ones(2, device='meta') / 0; torch.ones(0) / 0\n"
        "x.to(torch.float8_e4m3fn); torch.nested.nested_tensor([x, x[:3]]) * 2; x.long() // 2"
    ),
    "transformer and LSTM": (
        "t = torch.randn(5, 2, 8); causal = nn.Transformer.generate_square_subsequent_mask(5)\n"
        "nn.LSTM(8, 8)(nn.TransformerEncoderLayer(8, 2, 16)(t, causal))[0].std().backward()"
    ),
}


@pytest.mark.parametrize("cell", QUIET.values(), ids=QUIET)
def test_no_alarm(notebook, cell):
    found, text = first(notebook, f"{cell};")
    assert found is None
    assert "No operator made a NaN or an Inf." in text
    assert "Warning" not in text


def test_a_nan_in_the_data_is_not_blamed_on_an_operator(notebook):
    notebook.ok("x[3, 5] = torch.nan")
    found, text = first(notebook, "model(x);")
    assert found is None
    assert "a NaN was already in the inputs of aten::addmm in module 0" in text


def test_the_first_nan_is_kept_too_and_an_error_propagates(notebook):
    reply = notebook.run("%%npucheck check\nt = torch.zeros(2).log()\nt - t\nraise KeyError")
    assert reply.errors[0]["ename"] == "KeyError"
    assert notebook.value("[check.first.op, check.first_nan.op]") == ["aten::log", "aten::sub"]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_healthy_gpt2_step_is_clean_and_leaks_nothing(notebook, attention):
    pytest.importorskip("transformers")
    notebook.ok(
        "from transformers import GPT2Config, GPT2LMHeadModel\n"
        "config = GPT2Config(n_layer=2, n_embd=64, n_head=4, vocab_size=500, "
        f"attn_implementation='{attention}')\n"
        "gpt = GPT2LMHeadModel(config); optimizer = torch.optim.AdamW(gpt.parameters())\n"
        "ids = torch.randint(500, (2, 16)); mask = torch.ones_like(ids); mask[0, 10:] = 0"
    )
    step = (
        "gpt(ids, attention_mask=mask, labels=ids).loss.backward()\n"
        "nn.utils.clip_grad_norm_(gpt.parameters(), 1); optimizer.step(); optimizer.zero_grad()"
    )
    found, text = first(notebook, step)
    assert found is None
    assert "No operator made a NaN or an Inf." in text
    assert "No leak" in shown(notebook.ok(f"%%npumem --repeat 4\n{step}"))
