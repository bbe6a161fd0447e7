import pytest

from tests.support.kernel import running_kernel
from tests.support.results import rows, shown

MIB = 2**20
MODEL, X = 9352 * 4, 32 * 64 * 4
FIGURES = "[_npumem.baseline_bytes, _npumem.peak_bytes, _npumem.allocated_bytes, \
_npumem.left_bytes, _npumem.freed_bytes]"


def alive(kernel, by):
    return {row["name"]: row["size_bytes"] for row in rows(kernel, f"_npumem.at_peak('{by}')")}


def test_the_peak_and_what_was_alive_then(notebook):
    count = notebook.ok(
        "%%npumem report\n\na = torch.ones(2**18)\nb = torch.ones(2**19)\ndel a\n"
        "c = torch.tensor([1.0]); view = b[:5]; b.add_(1);"
    ).count
    before = MODEL + X
    assert notebook.value(FIGURES) == [before, before + 3 * MIB, 3 * MIB + 4, 2 * MIB + 4, 0]
    assert alive(notebook, "line") == {
        f"In [{count}]:4": 2 * MIB,
        f"In [{count}]:3": MIB,
        "model (there at the start)": MODEL,
        "x (there at the start)": X,
    }
    left = rows(notebook, "report.holders")
    assert [(row["holder"], row["line"], row["size_bytes"]) for row in left] == [
        ("b", 4, 2 * MIB),
        ("c", 6, 4),
    ]


def test_kinds_at_the_peak(notebook):
    notebook.ok(
        "%%npumem\noptimizer = torch.optim.Adam(model.parameters())\n"
        "model(x).sum().backward(); optimizer.step()\n"
        "out = model(x); spike = torch.ones(2**20)\ndel spike, out, optimizer; model.zero_grad()"
    )
    assert alive(notebook, "kind") == {
        "parameters": MODEL,
        "gradients": MODEL,
        "optimizer state": 2 * MODEL + 16,
        "activations": 32 * (128 + 8) * 4,
        "other": 4 * MIB + X,
    }


def test_freeing_an_older_tensor_is_shown_apart(notebook):
    notebook.ok("old = torch.ones(2**20)")
    reply = notebook.ok("%%npumem\ndel old\nnew = torch.ones(2**18)")
    before = MODEL + X + 4 * MIB
    assert notebook.value(FIGURES) == [before, before, MIB, MIB, 4 * MIB]
    assert notebook.value("int(_npumem.curve.allocated_bytes.min())") == MODEL + X
    assert notebook.value("bool((_npumem.blocks.size_bytes > 0).all())")
    assert "of which 1.00 MiB is left · freed 4.00 MiB of the baseline" in shown(reply)


def test_out_of_memory_is_reported_and_propagates(notebook):
    reply = notebook.run(
        "%%npumem --repeat 3\nspike = torch.ones(2**22); del spike\n"
        "filling = [torch.ones(2**18) for _ in range(3)]\ntorch.empty(2**58)"
    )
    cell = f"In [{reply.count}]"
    assert (reply.status, len(reply.errors)) == ("error", 1)
    assert "line 4" in reply.traceback
    assert f"Out of memory in aten::empty at {cell}:4, asking for 1,048,576 TiB" in shown(reply)
    assert f"The largest part, 3.00 MiB, is from {cell}:3" in shown(reply)
    assert "No leak" not in shown(reply)


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        ("MemoryError", "Out of memory, with 44.5 KiB allocated."),
        (
            "RuntimeError('NPU out of memory. Tried to allocate 2.00 GiB')",
            "Out of memory, asking for 2.00 GiB, with 44.5 KiB allocated.",
        ),
    ],
)
def test_memory_may_run_out_outside_any_operator(notebook, error, verdict):
    assert verdict in shown(notebook.run(f"%%npumem\nraise {error}"))


def test_an_interrupt_keeps_the_report_and_removes_the_watch(notebook):
    cell = "%%npumem\nimport time\ny = x + 1\nprint('ready', flush=True)\ntime.sleep(60)"
    reply = notebook.run(cell, interrupt_on="ready")
    assert reply.errors[0]["ename"] == "KeyboardInterrupt"
    assert notebook.value("[_npumem.left_bytes, torch._C._len_torch_dispatch_stack()]") == [X, 0]


def test_the_code_runs_once_and_its_results_are_unchanged(notebook):
    notebook.ok("runs = 0; expected = model(x); nested = 0")
    reply = notebook.ok("%npumem -q runs += 1; torch.equal(model(x), expected)")
    assert (reply.value, reply.displays, notebook.value("runs")) == ("True", [], 1)


def test_resizing_loading_and_other_threads(notebook):
    notebook.ok("import io, threading; file = io.BytesIO(); torch.save(x, file); file.seek(0);")
    reply = notebook.ok(
        "%%npumem\ngrown = torch.ones(1); grown.resize_(1000)\nloaded = torch.load(file)\n"
        "box = []; thread = threading.Thread(target=lambda: box.append(torch.ones(50)))\n"
        "thread.start(); thread.join()"
    )
    left = {r["holder"]: (r["line"], r["size_bytes"]) for r in rows(notebook, "_npumem.holders")}
    assert left == {"grown": (2, 4000), "loaded": (3, X), "box[…]": (None, 200)}
    assert "200 B was allocated outside" in shown(reply)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("storages._storages_keep_their_objects", "lambda: False"),
        ("ledger.MOST_FREED_BLOCKS", "3"),
    ],
    ids=["older torch", "long run"],
)
def test_fallbacks_give_the_same_figures(notebook, name, value):
    notebook.ok(
        "from asc_notebook.probe import storages\nfrom asc_notebook.probe.memory import ledger\n"
        f"saved, {name} = {name}, {value}"
    )
    notebook.run("%%npumem\nfor n in [1] * 9 + [5, 1, 1]:\n    y = torch.ones(n * 100); y = None")
    notebook.ok(f"{name} = saved")
    assert notebook.value(FIGURES) == [MODEL + X, MODEL + X + 2000, 6400, 0, 0]
    assert alive(notebook, "op")["aten::ones"] == 2000


@pytest.mark.parametrize("magic", ["npumem", "npucheck"])
def test_compiled_code_still_compiles_afterwards(notebook, magic):
    notebook.ok(
        "graphs = []\n"
        "f = torch.compile(lambda t: t.sin() + 1, backend=lambda g, _: graphs.append(1) or g)"
    )
    notebook.ok(f"%%{magic}\nf(x);")
    notebook.ok("f(x);")
    assert notebook.value("graphs") == [1]
    notebook.ok("torch.compiler.reset()")


@pytest.mark.kernel
@pytest.mark.slow
def test_code_that_is_first_compiled_in_the_cell_compiles_afterwards(tmp_path):
    with running_kernel(tmp_path) as kernel:
        kernel.ok("%load_ext asc_notebook\nimport torch; graphs = []; x = torch.ones(3)")
        kernel.ok(
            "%%npumem\n"
            "f = torch.compile(lambda t: t.sin() + 1, backend=lambda g, _: graphs.append(1) or g)\n"
            "f(x);"
        )
        # Unlike the shared kernel, this one hides nothing from the census by `gc.freeze`.
        assert kernel.value("_npumem.baseline_bytes") == 3 * 4
        kernel.ok("f(x);")
        assert kernel.value("graphs") == [1]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%npumem --repeat 0\nran = 1", "repeat must be a whole number of at least 1"),
        ("%%npumem --repeats 2\nran = 1", "unrecognized arguments: --repeats"),
        ("%%npumem --device npu\nran = 1", "torch_npu is not installed"),
        ("%npumem --repeat 3", "there is no code to measure"),
        ("%npumem --device tpu", "device must be auto"),
        ("%%npucheck --device cuda\nran = 1", "PyTorch sees no CUDA device"),
        ("%npucheck", "there is no code to check"),
    ],
)
def test_bad_options_fail_before_the_code_runs(notebook, cell, message):
    reply = notebook.run(cell)
    assert reply.status == "error"
    assert message in reply.stderr
    assert not notebook.value("'ran' in globals()")
