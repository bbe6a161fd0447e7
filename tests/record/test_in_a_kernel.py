"""Lines of cells, and interrupts of magics. They share one file so as to share one kernel."""

import pytest

IN_KERNEL = """
import gc, signal, sys, threading
from asc_notebook.magics import invocation
from asc_notebook.probe.memory import ledger, memory_watch
from asc_notebook.probe.numerics import number_watch

def interrupt_before(owner, name, times):
    original = getattr(owner, name)
    def interrupted(*args, **kwargs):
        setattr(owner, name, original)
        for _ in range(times):
            signal.raise_signal(signal.SIGINT)
        return original(*args, **kwargs)
    setattr(owner, name, interrupted)

def state():
    return repr((
        signal.getsignal(signal.SIGINT), sys.gettrace(), gc.callbacks, threading.Thread.start,
        torch._C._len_torch_dispatch_stack(), torch.autograd._profiler_enabled(),
    ))
"""


def test_lines_of_a_function_from_an_earlier_cell(kernel):
    earlier = kernel.ok("\n\ndef three(a):\n    b = a.sin()\n    c = b.exp()\n    return c.sum()")
    kernel.ok("w = torch.ones(4, requires_grad=True)")
    cell = kernel.ok("%%npuprof p\nloss = three(w)\n\nloss.backward()\nw.neg();")
    found = kernel.value(
        "{o.name: (o.file, int(o.line), o.phase) for o in p.ops[p.ops.line > 0].itertuples()}"
    )
    file = f"In [{earlier.count}]"
    for line, name in enumerate(("sin", "exp", "sum"), start=4):
        assert found[f"{name.capitalize()}Backward0"] == (file, line, "backward")
        assert found[f"aten::{name}"] == (file, line, "forward")
    assert found["aten::cos"] == (file, 4, "backward")
    assert found["aten::neg"] == (f"In [{cell.count}]", 5, "forward")
    sources = kernel.value("p.sources")
    assert sources[file].split("\n")[3] == "    b = a.sin()"
    assert sources[f"In [{cell.count}]"].split("\n")[4] == "w.neg();"


@pytest.mark.parametrize(
    "magics",
    [
        "%%time\n%%npuprof p -q",
        "%%capture\n%%npuprof p -q",
        "%%npuprof p -q\n%%capture",
        "%%capture\n\n%%time\n%%npuprof p -q\n",
    ],
)
def test_lines_under_several_magics_count_as_the_editor_shows_them(kernel, magics):
    cell = kernel.ok(f"{magics}\nw = torch.ones(4)\nw.neg();")
    found = kernel.value(
        "[(o.file, int(o.line)) for o in p.ops.itertuples() if o.name == 'aten::neg']"
    )
    assert found == [(f"In [{cell.count}]", magics.count("\n") + 3)]
    assert set(kernel.value("p.top(by='line').code.tolist()")) == {"w = torch.ones(4)", "w.neg();"}


def test_a_function_defined_under_another_magic(kernel):
    earlier = kernel.ok("%%capture\ndef negated(a):\n    return a.neg()")
    kernel.ok("%%npuprof p -q\nnegated(torch.ones(4));")
    code = kernel.value("p.top(by='line').set_index('name').code.dropna().to_dict()")
    assert code[f"In [{earlier.count}]:3"] == "return a.neg()"


def test_a_magic_that_hides_the_lines_is_named(kernel):
    assert "Put it above %%npuprof" in kernel.ok("%%npuprof -q\n%%time\ntorch.ones(4);").stderr


@pytest.mark.parametrize(
    ("magic", "where"),
    [
        ("npuprof", "torch.profiler.profile, 'stop'"),
        ("npuprof", "invocation, 'display'"),
        ("npubench --repeat 2", "torch.profiler.profile, 'stop'"),
        ("npumem", "ledger.Ledger, '_changed'"),
        ("npumem", "memory_watch.MemoryWatch, 'finish'"),
        ("npucheck", "number_watch.NumberWatch, 'finish'"),
    ],
)
def test_two_interrupts_in_a_kernel_keep_each_magics_result(kernel, magic, where):
    kernel.ok(f"{IN_KERNEL}\nkept = None")
    before = kernel.value("state()")
    kernel.ok(f"interrupt_before({where}, 2)")
    reply = kernel.run(f"%%{magic} kept\nx.neg();")
    assert [error["ename"] for error in reply.errors] == ["KeyboardInterrupt"]
    assert kernel.value("(kept is not None, state())") == (True, before)
    assert ("kept in kept" in reply.stderr) == ("display" in where)


def test_the_stop_button_in_a_hot_loop_shows_the_users_line(kernel):
    cell = "%%npuprof hot -q\nprint('go', flush=True)\nx.neg()\nwhile True:\n    y = 1"
    reply = kernel.run(cell, interrupt_on="go")
    assert [error["ename"] for error in reply.errors] == ["KeyboardInterrupt"]
    assert "asc_notebook" not in reply.traceback
    assert kernel.value("hot.ops.line.tolist()") == [3]
    assert "tracer" not in kernel.value("' '.join(hot.problems.message)")


def test_no_collection_is_put_down_to_the_line_of_the_magic(kernel):
    kernel.ok("import gc\nusual = gc.get_threshold()\ngc.set_threshold(1, 10**6)")
    try:
        kernel.ok("%%npuprof p -q --gc --repeat 3\n[[] for _ in range(200)]\ny = x + 1")
    finally:
        kernel.ok("gc.set_threshold(*usual)")
    lines = kernel.value("p.ops.query('name == \"Python GC\"').line.dropna().tolist()")
    assert 2 in lines
    assert 1 not in lines
