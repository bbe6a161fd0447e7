"""In a real kernel, a cell under the magic behaves as it does without."""

import pytest

CELLS = {
    "last value": "y = 20\ny + 1",
    "semicolon": "1 + 1;",
    "semicolon and comment": "1 + 1;  # quiet",
    "no value": "y = 1",
    "multi-line string": 'text = """a\n  b\n\nc"""\ntext',
    "only a comment": "# nothing yet",
    "printing once": "print('once')",
    "comprehension scope": "n = 3\n[n * i for i in range(n)]",
    "braces and dollars": "y = 5\n'{y} $y', {y}",
    "global": "def set_it():\n    global made\n    made = 4\nset_it()\nmade",
    "magic inside": "%env ASC_TEST=1\n!echo hello",
    "cell magic inside": "%%capture\nprint('hidden')",
    "indented": "    y = 7\n    y",
    "future import": "from __future__ import annotations\ndef f(a: nil): ...\nf.__annotations__",
    "source": "import inspect\ndef shown():\n    return 1\ninspect.getsource(shown)",
    "error": "print('before')\nint('x')\nprint('after')",
    "syntax error": "print('never')\nif",
    "exit": "raise SystemExit(3)",
}


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_same_as_without_the_magic(kernel, cell):
    def outcome(reply):
        return reply.status, reply.value, reply.stdout, [error["ename"] for error in reply.errors]

    assert outcome(kernel.run(f"%%npuprof -q\n{cell}")) == outcome(kernel.run(cell))


def test_only_the_result_and_the_cells_own_names_appear(kernel):
    names = "{name for name in globals() if not name.lstrip('_i').isdigit()}"
    kernel.ok(f"globals().pop('_npuprof', None)\nbefore = None\nbefore = {names}")
    kernel.ok("%%npuprof named\nfresh = 1")
    assert kernel.value(f"{names} - before") == {"fresh", "named", "_npuprof"}
    assert kernel.value("named is _npuprof")


@pytest.mark.parametrize(
    ("mode", "cell"), [("all", "1\nprint(2)\n3"), ("last_expr_or_assign", "y = 9"), ("none", "4")]
)
def test_the_shells_display_setting_holds(kernel, mode, cell):
    kernel.ok(f"get_ipython().ast_node_interactivity = {mode!r}")
    try:
        assert kernel.ok(f"%%npuprof -q\n{cell}").value == kernel.ok(cell).value
    finally:
        kernel.ok("get_ipython().ast_node_interactivity = 'last_expr'")


def test_an_error_has_the_editors_line_and_keeps_the_profile(kernel):
    reply = kernel.run("%%npuprof partial\n\n\nx.neg()\nx.view(7)\nx.abs()")
    assert reply.status == "error"
    assert [error["ename"] for error in reply.errors] == ["RuntimeError"]
    assert f"Cell In[{reply.count}], line 5" in reply.traceback
    assert "----> 5 x.view(7)" in reply.traceback
    assert "asc_notebook" not in reply.traceback
    assert kernel.value("partial.ops.name[partial.ops.parent.isna()].tolist()") == [
        *("aten::neg", "aten::view")
    ]
    assert "partial" in reply.displays[0]["text/plain"]


def test_a_syntax_error_has_the_editors_line(kernel):
    reply = kernel.run("%%npuprof\ny = 1\ny = = 2")
    assert f"Cell In[{reply.count}], line 3" in reply.traceback
    assert not reply.displays


def test_an_interrupt_propagates_and_the_next_capture_works(kernel):
    cell = "%%npuprof cut\nimport time\nx.neg()\nprint('asleep', flush=True)\ntime.sleep(200)"
    reply = kernel.run(cell, interrupt_on="asleep")
    assert [error["ename"] for error in reply.errors] == ["KeyboardInterrupt"]
    assert "----> 5 time.sleep(200)" in reply.traceback
    assert kernel.value("cut.ops.name.tolist()") == ["aten::neg"]
    kernel.ok("%npuprof x.exp();")
    assert kernel.value("_npuprof.ops.name.tolist()") == ["aten::exp"]


def test_the_cells_own_recording_error_keeps_its_traceback(kernel):
    reply = kernel.run("%%npuprof -q\nwith an.profile():\n    pass")
    assert [error["ename"] for error in reply.errors] == ["RecordingError"]


def test_top_level_await_is_refused_with_a_way_out(kernel):
    reply = kernel.run("%%npuprof\nprint('ran')\nimport asyncio\nawait asyncio.sleep(0)")
    assert (reply.status, reply.stdout) == ("error", "")
    assert "asc_notebook.profile()" in reply.stderr


def test_a_timing_magic_inside_runs_once(kernel):
    kernel.ok("%%npuprof -q\n%time x.neg();")
    assert kernel.value("_npuprof.ops.name.tolist()") == ["aten::neg"]


def test_a_comprehension_sees_the_variables_of_the_function_around_it(kernel):
    code = "def scaled(w):\n    found = %npuprof -q [w * i for i in (1, 2)]\n    return found"
    assert kernel.ok(f"{code}\nscaled(3)").value == "[3, 6]"


def test_line_form(kernel):
    assert kernel.ok("%npuprof -q --repeat 2 '{x} $x  a'.upper()").value == "'{X} $X  A'"
    assert kernel.ok("%npuprof -q 5;").value is None
    assert kernel.ok("%npuprof -q -- -5").value == "-5"
    assert (
        kernel.ok("def inside(a):\n    b = %npuprof -q a + 1\n    return b\ninside(2)").value == "3"
    )
