import pytest

from tests.support.results import rows, shown

HIDDEN, OUT = 32 * 128 * 4, 32 * 8 * 4
TRAIN = "optimizer.zero_grad()\nloss = model(x).square().mean()\nloss.backward()\noptimizer.step()"


def leaks(kernel, set_up, cell, repeat=5):
    before = kernel.ok(set_up).count
    reply = kernel.ok(f"%%npumem --repeat {repeat}\n{cell}")
    files = {f"In [{before}]": "set-up", f"In [{reply.count}]": "cell", None: None}
    found = rows(kernel, "_npumem.leaks")
    for row in found:
        row["kept"] = files.get(row["kept_file"]), row["kept_line"]
        row["summary"] = files[row["file"]], row["line"], row["holder"], row["bytes_per_repeat"]
    return found, shown(reply)


PLANTED = {
    "appended output": (
        "history = []",
        "with torch.no_grad():\n    out = model(x)\nhistory.append(out)",
        [("cell", 3, "history[…]", OUT)],
        ("cell", 4),
    ),
    "appended output with its graph": (
        "history = []",
        "history.append(model(x))",
        [("cell", 2, "history[…]", HIDDEN + OUT)],
        ("cell", 2),
    ),
    "undetached loss": (
        "total = 0",
        "out = model(x)\nloss = out.square().mean()\ntotal += loss",
        [("cell", 2, "total", HIDDEN + OUT)],
        ("cell", 4),
    ),
    "hook that collects": (
        "seen = []\ndef keep(module, inputs, output):\n    seen.append(output.detach().clone())\n"
        "model[0].register_forward_hook(keep);",
        "model(x).sum().backward()",
        [("set-up", 3, "seen[…]", HIDDEN)],
        ("set-up", 3),
    ),
    "hook added each time": (
        "pass",
        "mask = torch.ones(32, 128)\n"
        "model[0].register_forward_hook(lambda m, i, o, mask=mask: None);",
        [("cell", 2, "model[0]._forward_hooks[…]", HIDDEN)],
        ("cell", 3),
    ),
    "class attribute": (
        "class Meter:\n    values = []\n    def add(self, t):\n        self.values.append(t * 2)",
        "Meter().add(x)",
        [("set-up", 4, "Meter.values[…]", 8192)],
        ("set-up", 4),
    ),
    "output history": (
        "pass",
        "y = x + 1\nOut[10_000 + len(Out)] = y",
        [("cell", 2, "Out[…]", 8192)],
        ("cell", 3),
    ),
    "traceback": (
        "errors = []\ndef work():\n    scratch = torch.ones(1000)\n    raise ValueError",
        "try:\n    work()\nexcept ValueError as error:\n    errors.append(error)",
        [("set-up", 3, "errors[…]", 4000)],
        ("cell", 5),
    ),
    "concatenation": (
        "everything = torch.empty(0, 64)",
        "everything = torch.cat([everything, x])",
        [("cell", 2, "everything", 8192)],
        ("cell", 2),
    ),
    "dict of lists": (
        "cache = {}",
        "cache[f'key {len(cache)}'] = [x + 1]",
        [("cell", 2, "cache[…]", 8192)],
        ("cell", 2),
    ),
    "slice of a large tensor": (
        "firsts = []",
        "firsts.append(torch.ones(1000)[0])",
        [("cell", 2, "firsts[…]", 4000)],
        ("cell", 2),
    ),
    "NumPy view": (
        "arrays = []",
        "arrays.append((x + 1).numpy())",
        [("cell", 2, "arrays[…]", 8192)],
        ("cell", 2),
    ),
    "two holders from one line": (
        "a, b = [], []\ndef make(n): return torch.ones(n)",
        "a.append(make(100)); b.append(make(10)); c = make(1000)",
        [("set-up", 2, "a[…]", 400), ("set-up", 2, "b[…]", 40)],
        ("cell", 2),
    ),
    "small leak beside Adam": (
        "optimizer = torch.optim.Adam(model.parameters()); losses = []",
        f"{TRAIN}\nlosses.append(loss)",
        [("cell", 3, "losses[…]", 4)],
        ("cell", 6),
    ),
}


@pytest.mark.parametrize(("set_up", "cell", "expected", "kept"), PLANTED.values(), ids=PLANTED)
def test_a_planted_leak_is_named_with_its_line_holder_and_size(
    notebook, set_up, cell, expected, kept
):
    found, text = leaks(notebook, set_up, cell)
    assert [row["summary"] for row in found] == expected
    assert found[0]["kept"] == kept
    assert f"Leak: {expected[0][2]} grows" in text
    assert found[0]["fix"] in text


def test_a_graph_leak_has_its_shape_and_its_fix(notebook):
    (leak,), text = leaks(notebook, "total = 0", "total = total + 2 * model(x).sum()")
    assert (leak["shape"], leak["dtype"], leak["through"]) == (
        "32,128",
        "float32",
        "autograd graph",
    )
    assert ".detach()" in leak["fix"]
    assert "Warning" not in text


@pytest.mark.parametrize(
    ("set_up", "cell", "others"),
    [
        ("rnn, h = nn.GRU(64, 8), None", "out, h = rnn(x[None], h)", ""),
        ("rnn, h = nn.GRUCell(64, 8), None", "h = rnn(x, h)\nout = h * 2", ""),
        ("rnn = nn.LSTMCell(64, 8); h = c = torch.zeros(32, 8)", "h, c = rnn(x, (h, c))", "`c`"),
    ],
    ids=["GRU", "cell", "LSTM"],
)
def test_a_recurrent_state_is_the_holder_and_not_the_output(notebook, set_up, cell, others):
    notebook.ok("out = 1\nout = out + 1")
    (leak,), text = leaks(notebook, f"out = None; {set_up}", f"{cell};")
    assert (leak["holder"], leak["kept"]) == ("h", ("cell", 2))
    assert leak["fix"].partition("Do the same for ")[2].rstrip(".") == others
    assert "Warning" not in text


def test_a_word_in_a_holders_label_is_not_taken_for_a_variable(notebook):
    set_up = "f = functools.cache(lambda n: x + n); cache, n = {}, 0"
    (leak,), _ = leaks(notebook, set_up, "n += 1; f(n)\ncache[0] = n")
    assert (leak["holder"], leak["kept"]) == ("f (cache)", (None, None))


def test_the_verdict_says_whether_one_line_allocates_it_all(notebook):
    _, text = leaks(notebook, "a = []", "a.append(x + 1)")
    assert "grows by 8.00 KiB per repeat. It is allocated at In [" in text
    _, text = leaks(notebook, "a = []", "a.append(x + 1)\na.append(x[:4] + 1)")
    assert "grows by 9.00 KiB per repeat. The largest part is from In [" in text


def test_a_leak_on_every_third_repeat(notebook):
    cell = "n += 1\nif n % 3 == 0:\n    kept.append(torch.ones(300))"
    found, _ = leaks(notebook, "kept, n = [], 0", cell, repeat=10)
    assert [row["summary"] for row in found] == [("cell", 4, "kept[…]", 400)]


HEALTHY = {
    "Adam": ("optimizer = torch.optim.Adam(model.parameters())", TRAIN),
    "accumulated gradients": ("pass", "model(x).sum().backward()"),
    "detached loss": ("total = 0", "total += model(x).sum().detach()"),
    "new model each time": (
        "pass",
        f"model = nn.Linear(64, 8); optimizer = torch.optim.AdamW(model.parameters())\n{TRAIN}",
    ),
    "cache that fills": ("cache = []", "cache.append(x + 1); del cache[:-4]"),
    "cache that was full": (
        "cache = [x + 1 for _ in range(20)]",
        "cache.append(x + 1); del cache[0]",
    ),
    "deque still filling": ("cache = collections.deque(maxlen=50)", "cache.append(x + 1)"),
    "lru_cache": ("f = functools.lru_cache(64)(lambda n: x + n); n = 0", "n += 1; f(n);"),
    "varying sizes": ("sizes = iter([5, 9, 10, 40, 41])", "batch = torch.ones(next(sizes), 64)"),
    "late one-off": ("n = 0", "n += 1; y = x + 1\nif n == 4: best = y"),
    "cycles": ("pass", "node = [torch.ones(2**19)]; node.append(node)"),
}


@pytest.mark.parametrize(("set_up", "cell"), HEALTHY.values(), ids=HEALTHY)
def test_one_off_growth_is_no_leak(notebook, set_up, cell):
    found, text = leaks(notebook, set_up, cell)
    assert found == []
    assert "No leak in 5 repeats" in text
    assert "autograd graph of every repeat" not in text


def test_a_spent_graph_that_piles_up_is_pointed_out(notebook):
    set_up = "optimizer = torch.optim.SGD(model.parameters()); total = 0"
    found, text = leaks(notebook, set_up, f"{TRAIN}\ntotal += loss")
    assert found == []
    assert "No tensor memory leaks, but the autograd graph of total grows" in text
    assert ":6) keeps the autograd graph of every repeat" in text


def test_the_value_of_the_cell_is_pointed_out(notebook):
    reply = notebook.ok("%%npumem --repeat 3\nx + 1")
    assert f"Out[{reply.count}] keeps the value of this cell, 8.00 KiB" in shown(reply)
    assert reply.value.startswith("tensor(")
    assert "keeps the value" not in shown(notebook.ok("y = %npumem x + 1"))
    assert notebook.value("torch.equal(y, x + 1)")
    assert "Out[" not in shown(notebook.ok("%%npumem --repeat 3\nx + 1;")).split("Alive")[0]
