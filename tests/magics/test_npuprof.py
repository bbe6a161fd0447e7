import pytest

from asc_notebook.live.registry import RECENT_PROFILES
from asc_notebook.magics.npuprof import _PARSER, ProfileMagics
from asc_notebook.views.core.view import MIME_TYPE
from tests.support.kernel import running_kernel
from tests.support.results import pictures

KEEP_PROFILER = """
from unittest import mock
profilers = []
class Kept(torch.profiler.profile):
    def start(self):
        profilers.append(self)
        super().start()
keeping = mock.patch("torch.profiler.profiler.profile", Kept)
keeping.start()
"""


def test_counts_and_self_times_agree_with_torch(kernel):
    kernel.ok("train()\n" + KEEP_PROFILER)
    kernel.ok("%%npuprof p\ntrain()")
    kernel.ok(
        "keeping.stop()\nops = p.ops\nparent = ops.reindex(ops.parent).set_axis(ops.index)\n"
        "only_child = ops.parent.map(ops.parent.value_counts()) == 1\n"
        "merged = (only_child & (ops.name == parent.name)).fillna(False)"
    )
    theirs = kernel.value(
        "{a.key: (a.count, a.self_cpu_time_total) for a in profilers[0].key_averages()"
        " if a.key != '[memory]' and not a.key.startswith('asc_notebook')}"
    )
    counts = kernel.value("ops.name[~merged].value_counts().astype(int).to_dict()")
    self_us = kernel.value("p.top('name').set_index('name').total_us.to_dict()")
    assert {"aten::addmm", "aten::mm", "Optimizer.step#SGD.step"} <= set(theirs)
    assert counts == {name: count for name, (count, _) in theirs.items()}
    assert self_us == pytest.approx({name: us for name, (_, us) in theirs.items()}, abs=0.05)


def test_torchs_slow_event_parsing_is_never_called(kernel):
    kernel.ok(
        "from unittest import mock\n"
        "with mock.patch('torch.autograd.profiler.profile._parse_kineto_results') as parse:\n"
        "    %npuprof -q train()"
    )
    assert kernel.value("parse.call_count") == 0


def test_the_result_is_one_card_with_fallbacks_and_no_chatter(kernel):
    reply = kernel.ok("%%npuprof\ntrain()")
    (bundle,) = reply.displays
    assert (reply.stdout, reply.stderr, reply.value) == ("", "", None)
    assert set(bundle) == {MIME_TYPE, "text/html", "text/plain"}
    assert "On the CPU" in bundle["text/plain"]
    assert "NPU" not in bundle["text/plain"]
    assert [picture.width for picture in pictures(bundle)] == [900]
    assert "http" not in str(bundle[MIME_TYPE])
    assert not kernel.ok("%%npuprof -q\ntrain()").displays


def test_repeat_warmup_and_skip(kernel):
    kernel.ok("runs = 0\nn = 4")
    reply = kernel.ok(
        "%%npuprof p --warmup 2 --repeat $n --skip {n - 3}\nruns += 1\ntrain()\ntrain()\nruns"
    )
    assert reply.value == "6"
    assert kernel.value("p.steps.step.tolist()") == [1, 2, 3]
    assert kernel.value("p.ops.step[p.ops.name.str.startswith('Optimizer.step')].tolist()") == [
        *(1, 1, 2, 2, 3, 3)
    ]


def test_paths_keep_their_spaces_and_backslashes(kernel):
    kernel.ok("folder = 'a b'")
    kernel.ok('%%npuprof -q --keep-raw="c d\\e"\nx.neg()')
    kernel.ok("%npuprof -q --keep-raw $folder/'$raw' x.neg()")
    assert kernel.value("[len(an.load(path).ops) for path in ('c d\\\\e', 'a b/$raw')]") == [1, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--repeet 3", "unrecognized arguments: --repeet"),
        ("--repeat", "expected one argument"),
        ("--repeat many", "invalid int value: 'many'"),
        ("--repeat 0", "repeat must be a whole number of at least 1"),
        ("--warmup -1", "warmup must be"),
        ("--repeat 2 --skip 2", "would leave none"),
        ("--level 5", "level must be 0, 1 or 2"),
        ("--device npu", "torch_npu is not installed"),
        ("--device cuda:99", "cuda:99|sees no CUDA device"),
        ("--device gpu", "device must be"),
        ("--keep-raw /proc/version/raw", "cannot be kept in /proc/version/raw"),
        ("--keep-raw $nowhere", "nowhere cannot be filled in"),
        ("--keep-raw 'open", "quote is not closed"),
        ("2nd", "cannot be the name of a variable"),
        ("one two", "unrecognized arguments: two"),
    ],
)
def test_a_wrong_option_gives_one_message_and_runs_nothing(kernel, line, message):
    reply = kernel.run(f"%%npuprof {line}\nprint('ran')")
    assert (reply.status, reply.stdout, reply.errors, reply.displays) == ("error", "", [], [])
    (shown,) = reply.stderr.splitlines()
    assert any(part in shown for part in message.split("|"))


def test_another_profiler_is_refused_before_the_cell_runs(kernel):
    kernel.ok("other = torch.profiler.profile()\nother.start()")
    reply = kernel.run("%%npuprof --warmup 1\nprint('ran')")
    kernel.ok("x.neg()\nother.stop()")
    assert (reply.status, reply.stdout) == ("error", "")
    assert "Another profiler is running" in reply.stderr
    assert kernel.value("[event.name for event in other.events()]") == ["aten::neg"]


def test_a_profiler_inside_the_cell_is_explained(kernel):
    reply = kernel.ok("%%npuprof\nwith torch.profiler.profile():\n    x.neg()")
    assert "the code stopped the profiler" in reply.displays[0]["text/plain"]
    kernel.ok("%npuprof -q x.exp();")
    assert kernel.value("_npuprof.ops.name.tolist()") == ["aten::exp"]


def test_long_parsing_shows_progress(kernel):
    reply = kernel.ok(
        "from unittest import mock\n"
        "with mock.patch('asc_notebook.common.progress.DELAY_S', 0):\n"
        "    %npuprof -q train()"
    )
    assert "Reading" in reply.progress


def test_the_manual_lists_every_option():
    for option in _PARSER._option_string_actions:
        assert option in ProfileMagics.npuprof.__doc__


@pytest.mark.slow
def test_memory_and_files_level_off_over_many_runs(tmp_path):
    code, runs = "for _ in range(300):\n    x.neg()", 40
    (temporary := tmp_path / "temporary").mkdir()
    with running_kernel(tmp_path, env={"TMPDIR": str(temporary)}) as kernel:
        kernel.ok("%load_ext asc_notebook\nimport ctypes, gc, psutil, torch, asc_notebook as an")
        kernel.ok("x = torch.ones(8)\nme = psutil.Process()")
        # Free memory that glibc keeps would look like growth, which few runs cannot average out.
        kernel.ok("trim = getattr(ctypes.CDLL(None), 'malloc_trim', int)")
        state = "(gc.collect(), trim(0), me.memory_info().rss, me.num_fds(), me.num_threads())[2:]"
        # The latest profiles that were shown stay alive, so first fill their places.
        for _ in range(RECENT_PROFILES + 2):
            kernel.ok(f"%%npuprof\n{code}")
        early = kernel.value(state)
        for run in range(runs):
            # Drawing every card would triple the time of this test.
            kernel.ok(f"%%npuprof {'-q' if run % 5 else ''}\n{code}")
        late = kernel.value(state)
        assert kernel.value("sum(isinstance(o, an.Profile) for o in gc.get_objects())") == 1
    assert (late[0] - early[0]) / runs < 140 * 2**10
    # IPython's history opens its journal now and then. One file for each card would be 8.
    assert late[1] <= early[1] + 3
    assert late[2] <= early[2]
    assert not list(temporary.glob("asc_notebook*"))


@pytest.mark.parametrize("imported_before", [False, True])
@pytest.mark.slow
def test_torch_npu_without_cann(tmp_path, imported_before):
    """Stand-ins fail as the real pair does; tests/npu has the same case with the real wheel."""
    (tmp_path / "torch_npu.py").write_text(
        "raise ImportError('libhccl.so: cannot open shared object file')"
    )
    (tmp_path / "torch.py").write_text(
        "try:\n    import torch_npu\nexcept Exception as error:\n"
        "    raise RuntimeError('Failed to load the backend extension: torch_npu.') from error"
    )
    span = '{"ph":"X","cat":"cpu_op","name":"aten::a","pid":1,"tid":1,"ts":1,"dur":2}'
    (tmp_path / "trace.json").write_text('{"traceEvents":[' + span + "]}")
    with running_kernel(tmp_path, env={"PYTHONPATH": str(tmp_path)}) as kernel:
        if imported_before:
            assert kernel.run("import torch").status == "error"
        kernel.ok("%load_ext asc_notebook\nimport asc_notebook as an")
        for _ in range(2):
            reply = kernel.run("%%npuprof\nprint('ran')")
            assert (reply.status, reply.stdout) == ("error", "")
            assert "libhccl.so" in reply.stderr
            assert "set_env.sh" in reply.stderr
        assert "aten::a" in kernel.ok("an.load('trace.json')").value


EVALUATION = "with torch.no_grad():\n    on = [(model(x), is_on())[1] for _ in range(4)]\n"


def test_a_limit_ends_calls_of_a_model_unless_a_later_statement_trains(kernel):
    kernel.ok("is_on = torch.autograd._profiler_enabled")
    kernel.ok(f"%%npuprof p -q --warmup 1 --steps 2\n{EVALUATION}")
    assert kernel.value("(on, len(p.steps))") == ([True, True, False, False], 2)
    kernel.ok(f"%%npuprof p -q --steps 2\n{EVALUATION}for _ in range(3):\n    train()")
    assert kernel.value("p.ops.step[p.ops.name.str.contains('SGD.step')].tolist()") == [0, 1]


def test_a_repeat_is_one_step_however_often_it_calls_a_model(kernel):
    kernel.ok("%%npuprof p -q --repeat 2\nmodel(x), model(x), model(x);")
    assert kernel.value("len(p.steps)") == 2
