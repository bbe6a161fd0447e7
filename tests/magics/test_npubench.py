"""`%%npubench`, and `%%npuprof --vs`."""

import pytest

# Each call of `spend` moves the benchmark's clock by that many microseconds.
FIXED_CLOCK = """
from types import SimpleNamespace
from asc_notebook.record.workloads import timing
clock = [0]
timing.time = SimpleNamespace(perf_counter_ns=lambda: clock[0])
def spend(us):
    clock[0] += us * 1000
"""


@pytest.fixture(scope="module", autouse=True)
def fixed_clock(kernel):
    kernel.ok(FIXED_CLOCK)


def column(kernel, name):
    return kernel.value(f"_npubench.table[{name!r}].dropna().tolist()")


def test_the_first_call_and_the_warm_up_stay_out_of_the_median(kernel):
    kernel.ok("costs = [9000, 500, 10, 50, 20, 40, 30]")
    reply = kernel.ok(
        "%%npubench b --warmup 1 --repeat 5 --items 6 --no-profile\nspend(costs.pop(0))"
    )
    names = ["first_us", "median_us", "q1_us", "q3_us", "items_per_s"]
    assert kernel.value(f"b.table.loc[0, {names}].astype(float).tolist()") == [
        9000,
        30,
        20,
        40,
        2e5,
    ]
    assert kernel.value("costs") == []
    assert "200,000 items a second, at 30.0 µs a call" in reply.displays[-1]["text/plain"]


@pytest.mark.parametrize(("us", "repeats"), [(900_000, 5), (100_000, 10), (1, 1000)])
def test_repeats_fill_a_second(kernel, us, repeats):
    assert not kernel.ok(f"%%npubench -q --no-profile\nspend({us})").displays
    assert column(kernel, "repeats") == [repeats]


def test_a_sweep_takes_numbers_text_and_objects_and_restores_them(kernel):
    kernel.ok("net, other, seen = 'first', 'second', set()")
    reply = kernel.ok(
        "%%npubench --repeat 1 --no-profile --sweep n=1,2.5 net=other,net "
        "--sweep mode=sum,'net',torch.int8,(1,2) r\nseen.add((n, net, str(mode)))"
    )
    assert kernel.value("seen") == {
        (n, net, mode)
        for n in (1, 2.5)
        for net in ("first", "second")
        for mode in ("sum", "net", "torch.int8", "(1, 2)")
    }
    assert kernel.value("(net, 'n' in globals(), len(r.table))") == ("first", False, 16)
    assert column(kernel, "net")[:5] == ["other"] * 4 + ["net"]
    assert "There is no variable sum" in reply.stderr
    assert reply.progress.startswith("Timing 1 of 16: n=1, net=other, mode=sum")


def test_the_best_setting_is_by_throughput_where_items_are_counted(kernel):
    kernel.ok("sizes = [1, 8, 4]")
    cell = (
        "%%npubench --repeat 2 --sweep batch={sizes} ITEMS\nspend(100 + batch); torch.ones(batch)"
    )
    kernel.ok(cell.replace("ITEMS", ""))
    assert kernel.value("_npubench.best") is None
    kernel.ok(cell.replace("ITEMS", "--items batch"))
    assert kernel.value("_npubench.best") == {"batch": 8}
    assert column(kernel, "peak_bytes") == [4, 32, 16]
    assert column(kernel, "utilization") == []


@pytest.mark.parametrize(
    "failure",
    [
        "torch.empty(2**55)",
        "bytearray(2**60)",
        "raise RuntimeError('NPU out of memory. Tried to allocate 2.00 GiB')",
    ],
)
def test_running_out_of_memory_is_a_row(kernel, failure):
    reply = kernel.ok(f"%%npubench --repeat 1 --sweep n=1,2,3\nspend(n)\nif n == 2: {failure}")
    assert column(kernel, "status") == ["ok", "out of memory", "ok"]
    assert column(kernel, "median_us") == [1, 3]
    assert "out of memory" in reply.displays[-1]["text/plain"]


def test_an_error_or_interrupt_keeps_the_finished_settings(kernel):
    kernel.ok("import time\nn = 'mine'")
    reply = kernel.run("%%npubench --repeat 1 --sweep n=7,0,2\nspend(1)\n1 / n")
    assert "----> 3 1 / n" in reply.traceback
    assert (column(kernel, "n"), kernel.value("n")) == ([7], "mine")
    reply = kernel.run(
        "%%npubench --repeat 1 --sweep n=0,60\nif n: print('waiting', flush=True); time.sleep(n)",
        interrupt_on="waiting",
    )
    assert reply.errors[0]["ename"] == "KeyboardInterrupt"
    assert (column(kernel, "n"), kernel.value("n")) == ([0], "mine")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("npubench --sweep n", "empty value"),
        ("npubench --sweep n=1, 2", "empty value"),
        ("npubench --sweep 1n=2", "not a variable"),
        ("npubench --sweep n=1 n=2", "swept twice"),
        ("npubench --sweep n=torch.absent", "cannot be swept"),
        ("npubench n --sweep n=1", "both be swept"),
        ("npubench --repeat 0", "repeat must be"),
        ("npubench --items 1+", "--items takes"),
        ("npubench --device tpu", "device must be"),
        ("npuprof --vs absent", "no such variable or file"),
        ("npuprof --vs model", "not a Sequential"),
    ],
)
def test_bad_options_stop_the_cell_before_it_runs(kernel, line, message):
    reply = kernel.run(f"%%{line}\nprint('it ran')")
    assert (reply.status, reply.stdout) == ("error", "")
    assert message in reply.stderr + reply.traceback


def test_items_must_be_a_number(kernel):
    reply = kernel.run("%%npubench --items x\nspend(1)")
    assert "such as len(batch), not a Tensor" in reply.stderr + reply.traceback


def test_vs_shows_the_change_and_matches_lines_between_cells(kernel):
    kernel.ok("%%npuprof p -q --repeat 2\ny = model(x)")
    reply = kernel.ok("%%npuprof p --vs p --repeat 3\nx.cumsum(0)\ny = model(x)")
    (shown,) = reply.displays
    assert "Baseline: CPU, 2 steps · Current: CPU, 3 steps" in shown["text/plain"]
    assert kernel.value("len(p.steps)") == 3
    statuses = "dict(_npucompare.top({!r})[[{!r}, 'status']].dropna().values)"
    assert kernel.value(statuses.format("line", "code")) == {
        "x.cumsum(0)": "new",
        "y = model(x)": "kept",
    }
    assert kernel.value(statuses.format("op", "name"))["aten::cumsum"] == "new"
    assert kernel.value(statuses.format("module", "name"))["2"] == "kept"


def test_every_call_starts_from_the_swept_value(kernel):
    kernel.ok("%%npubench -q --sweep n=8,16 --repeat 5 --no-profile\nn = n * 2\nspend(n)")
    assert column(kernel, "max_us") == [16, 32]


@pytest.mark.parametrize(
    ("options", "code", "evidence"),
    [
        ("--sweep q=1,32", "spend(q); model(x[:q])", "q=1 runs aten::linear [1,"),
        ("--sweep q=30,32", "spend(q); model(x[:q])", "q=30 runs aten::linear [30,"),
        ("--sweep q=2,3", "spend(q)\nfor _ in range(q): model(x)", "q=3 computes 1.5 times"),
        ("--sweep q=few,x", "spend(len(q)); model(q)", "q=few runs aten::linear [2,"),
        ("--sweep q=few,x --no-profile", "spend(len(q)); model(q)", "q may be a size"),
        ("--sweep q=1,32 --no-profile", "spend(q); model(x[:q])", "q may be a size"),
        ("--sweep q=1,2", "spend(q); bytearray(q**60)", "q may be a size"),
    ],
)
def test_less_work_does_not_win(kernel, options, code, evidence):
    kernel.ok("few = x[:2]")
    text = kernel.ok(f"%%npubench --repeat 1 {options}\n{code}").displays[-1]["text/plain"]
    assert kernel.value("_npubench.best") is None
    assert "Best" not in text
    assert evidence in text


@pytest.mark.parametrize(
    ("options", "code", "best"),
    [
        ("batch=8,32", "for part in x.split(batch): spend(1); model(part)", 32),
        ("batch=0,1", "spend(2 - batch); model(x if batch else x.clone())", 1),
        ("batch='slow','fast' --no-profile", "spend(1 if batch == 'fast' else 2)", "fast"),
    ],
)
def test_the_quickest_way_to_do_the_same_work_wins(kernel, options, code, best):
    kernel.ok(f"%%npubench -q --repeat 1 --sweep {options}\n{code}")
    assert kernel.value("_npubench.best") == {"batch": best}


def test_vs_names_both_runs_where_the_batch_differs(kernel):
    kernel.ok("%%npuprof big -q --repeat 2\nmodel(x)")
    text = kernel.ok("%%npuprof small --vs big --repeat 2\nmodel(x[:4])").displays[0]["text/plain"]
    assert "big → small" in text
    assert "ifferent work: the shapes differ" in text


def test_options_see_the_variables_of_a_function(kernel):
    kernel.ok("sizes = [1, 2]\ndef f(k):\n    %npuprof -q --repeat {sum(s*k for s in sizes)} x + 1")
    kernel.ok("f(2)")
    assert kernel.value("len(_npuprof.steps)") == 6
    reply = kernel.run("def g(k):\n    %npuinfo --live {min(-k for _ in sizes)}\ng(7)")
    assert "not -7" in reply.stderr + reply.traceback
