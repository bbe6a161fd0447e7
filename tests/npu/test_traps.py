"""The ways in which torch_npu's profiler fails in silence."""

import threading
import time
from contextlib import suppress

import psutil
import pytest

from tests.hardware.machine import StandInSmi, one_card_in_a_container
from tests.npu.notebook import kept_folder, npu_kernel, problems, without_cann
from tests.support import results
from tests.support.captures import OUTPUT

VENDOR = "torch_npu.profiler"


def assert_works(kernel):
    kernel.ok("%%npuprof p -q\nx.sin();")
    assert kernel.value("p.ops.name[p.kernels.op].tolist()") == ["aclnnSin"]
    assert problems(kernel, "error") == ""


def refusal(kernel):
    reply = kernel.run("%%npuprof\nprint('ran')")
    assert (reply.status, reply.stdout) == ("error", "")
    return reply.stderr


def assert_only_host_events(kernel, reply):
    assert reply.stdout == ""
    assert kernel.value("(len(p.kernels), 'aten::sin' in set(p.ops.name))") == (0, True)
    shown = reply.displays[0]["text/plain"]
    assert shown.startswith("Error: ")
    assert "host-bound" not in shown.lower()
    assert "cut short" not in shown
    return shown


def hung_msprof(kernel):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        for file in kernel.temporary.glob("asc_notebook_*/*/PROF_*/msprof.pid"):
            if text := file.read_text():
                file.unlink()
                # The folder that an earlier test kept can name a process that has ended.
                with suppress(psutil.NoSuchProcess):
                    if (process := psutil.Process(int(text))).status() != psutil.STATUS_ZOMBIE:
                        return process
        time.sleep(0.05)
    raise TimeoutError


def assert_ends(process):
    deadline = time.monotonic() + 30
    try:
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass


# msprof itself exits with 0 after the first, and with 255 after the second.
@pytest.mark.parametrize(
    ("fault", "words"),
    [("fail", "“msprof: The stand-in was told to fail.”"), ("crash", "named '_sqlite3'")],
)
def test_failing_msprof(kernel, variable, fault, words):
    variable("ASCEND_STUB_MSPROF", fault)
    shown = assert_only_host_events(kernel, kernel.ok("%%npuprof p\nx.sin();"))
    assert words in shown
    kept = kept_folder(shown)
    assert (kept / OUTPUT / "analyse.done").exists()
    assert list(kept.glob("PROF_*/host/calls.txt"))


def test_a_native_start_error_is_fetched_from_canns_log(kernel, variable, tmp_path):
    variable("ASCEND_STUB_FAULT", "aclprofStart")
    reply = kernel.ok(f"%%npuprof p --keep-raw {tmp_path}\nx.sin();")
    shown = assert_only_host_events(kernel, reply)
    assert "CANN Profiling data does not exist" in shown
    assert "Profiling start failed" in shown
    assert kept_folder(shown) == next(tmp_path.iterdir())


def test_tensors_left_on_the_cpu(kernel):
    before = set(kernel.temporary.iterdir())
    reply = kernel.ok("%%npuprof p --no-memory\ntorch.ones(2).sin();")
    shown = assert_only_host_events(kernel, reply)
    assert "launched nothing on the NPU" in shown
    assert "Failed to get acl to npu flow events" in shown
    assert str(kernel.temporary) not in shown
    assert set(kernel.temporary.iterdir()) == before


def test_missing_msprof_is_refused_before_the_cell_runs(kernel, variable):
    for name in ("PATH", "ASCEND_HOME_PATH"):
        variable(name, without_cann()[name])
    message = refusal(kernel)
    assert "msprof" in message
    assert "set_env.sh" in message


def test_msprof_is_found_in_cann_when_path_lacks_it(kernel, variable):
    variable("PATH", without_cann()["PATH"])
    assert_works(kernel)


def test_msprof_gets_a_python3_when_path_has_none(kernel, variable):
    variable("PATH", "/nonexistent")
    assert_works(kernel)


def test_an_operator_that_falls_back_to_the_cpu_keeps_its_one_warning(kernel):
    kernel.ok("old = [torch.ones(1) for _ in range(1200)]")
    reply = kernel.ok("%%npuprof p -q\ndel old[:600]\ntorch.igamma(x, x);")
    # What C++ prints reaches the notebook through a thread, so it may come with the next cell.
    said = reply.stderr + kernel.ok("%%npuprof p -q\ndel old\nx.sin();").stderr
    assert "aten::igamma.out' is not currently supported on the NPU" in said
    assert "Memory block of unknown size" not in said


def test_parsing_has_a_time_limit(kernel, variable):
    variable("ASC_NOTEBOOK_PARSE_SECONDS", "soon")
    assert "positive number of seconds" in refusal(kernel)
    variable("ASCEND_STUB_MSPROF", "hang")
    variable("ASC_NOTEBOOK_PARSE_SECONDS", 2)
    reply = kernel.run("%%npuprof\nx.sin();")
    assert "Parsing the NPU capture" in reply.progress
    assert "Parsing was stopped after 2 s" in reply.stderr
    assert list(kept_folder(reply.stderr).glob("*/FRAMEWORK/torch.op_range"))


def test_parsing_can_be_interrupted_and_taken_up_again(kernel, variable):
    variable("ASCEND_STUB_MSPROF", "hang")
    hung = []

    def interrupt():
        hung.append(hung_msprof(kernel))
        kernel.manager.interrupt_kernel()

    threading.Thread(target=interrupt).start()
    reply = kernel.run("%%npuprof\nx.sin();")
    assert reply.errors[0]["ename"] == "KeyboardInterrupt"
    assert_ends(hung[0])
    variable("ASCEND_STUB_MSPROF", "")
    kernel.ok(f"p = an.load({str(kept_folder(reply.stderr))!r})")
    assert kernel.value("p.ops.name[p.kernels.op].tolist()") == ["aclnnSin"]
    assert kernel.value("p.ops.line[p.kernels.op].tolist()") == [2]


def test_the_parser_does_not_outlive_a_killed_kernel(tmp_path):
    with npu_kernel(tmp_path, ASCEND_STUB_MSPROF="hang") as kernel:
        pid = kernel.value("os.getpid()")
        kernel.client.execute("%%npuprof\nx.sin();")
        msprof = hung_msprof(kernel)
        psutil.Process(pid).kill()
        assert_ends(msprof)


def test_parsing_leaves_the_kernel_as_it_was(kernel):
    (kernel.folder / "random.py").write_text("raise ImportError('a file of the user')")
    kernel.ok("import multiprocessing; multiprocessing.set_start_method('spawn', force=True)")
    kernel.ok("hook = lambda *_: None; sys.setprofile(hook); umask = os.umask(0)")
    assert_works(kernel)
    assert kernel.value("(multiprocessing.get_start_method(), sys.getprofile() is hook)") == (
        "spawn",
        True,
    )
    kernel.ok("sys.setprofile(None); os.umask(umask)")
    (kernel.folder / "random.py").unlink()


@pytest.mark.parametrize("call", ["_init_profiler", "_start_profiler"])
def test_an_exception_that_start_swallows(kernel, call):
    kernel.ok(
        "from unittest import mock\n"
        "error = OSError('no room')\n"
        f"patch = mock.patch('{VENDOR}.profiler_interface.{call}', side_effect=error)\n"
        "patch.start();"
    )
    message = refusal(kernel)
    kernel.ok("patch.stop();")
    assert "did not start" in message
    assert "no room" in message
    kernel.ok("%%npuprof p -q\ngc.collect()\nx.sin();")
    assert kernel.value("len(p.kernels)") == 1


def test_a_device_that_fails_mid_cell_does_not_leave_the_profiler_running(kernel, variable):
    kernel.ok("%%npuprof p -q\nx.sin()\nos.environ['ASCEND_STUB_FAULT'] = 'aclrtSynchronizeDevice'")
    assert "507035" in problems(kernel, "error")
    assert not kernel.value("torch.autograd._profiler_enabled()")
    variable("ASCEND_STUB_FAULT", "")
    assert_works(kernel)


def test_a_device_that_cannot_be_opened(tmp_path):
    with npu_kernel(
        tmp_path, "%load_ext asc_notebook", ASCEND_STUB_FAULT="aclrtSetDevice"
    ) as kernel:
        message = refusal(kernel)
    assert "cannot be opened" in message
    assert "held by another container" in message


def test_a_visible_device_that_does_not_exist(tmp_path):
    smi = StandInSmi(tmp_path)
    smi.prints(one_card_in_a_container())
    variables = {"PATH": smi.path, "ASCEND_STUB_DEVICES": "1", "ASCEND_RT_VISIBLE_DEVICES": "5"}
    with npu_kernel(tmp_path, "%load_ext asc_notebook", **variables) as kernel:
        assert "5 names no chip" in results.shown(kernel.ok("%npuinfo"))
        assert "5 names no chip" in kernel.run("%%npuprof --device npu\n1").stderr


def test_the_failure_of_cann_8_under_numpy_2_gets_a_hint(tmp_path):
    with npu_kernel(
        tmp_path, "%load_ext asc_notebook", ASCEND_STUB_FAULT="aclSetCompileopt"
    ) as kernel:
        reply = kernel.run("%%npuprof\nimport torch; torch.npu.set_compile_mode(jit_compile=False)")
    assert "CANN 8 needs NumPy 1" in reply.stderr + reply.traceback


@pytest.mark.parametrize("name", ["PROFILER_SAMPLECONFIG", "PROFILING_MODE"])
def test_a_profiler_variable(kernel, variable, name):
    variable(name, "dynamic")
    assert f"unset {name}" in refusal(kernel)


@pytest.mark.parametrize(
    ("fault", "code", "hint"),
    [
        ("", "torch.empty(2**61, dtype=torch.int8, device='npu')", "ran out of memory"),
        ("aclnnCos", "x.cos()", "refused an operator's arguments"),
    ],
)
def test_a_failing_cell_keeps_its_profile_and_gets_a_hint(kernel, variable, fault, code, hint):
    variable("ASCEND_STUB_FAULT", fault)
    reply = kernel.run(f"%%npuprof p -q\nx.sin()\n{code}")
    last_line = reply.traceback.strip().splitlines()[-1]
    assert last_line.startswith("Hint: ")
    assert hint in last_line
    assert kernel.value("p.kernels.name.tolist()") == ["aclnnSin_Sin"]


def test_an_interrupted_cell_keeps_its_profile(kernel):
    code = "%%npuprof p -q\nx.cos()\nprint('go', flush=True)\n__import__('time').sleep(200)"
    assert kernel.run(code, interrupt_on="go").errors[0]["ename"] == "KeyboardInterrupt"
    assert kernel.value("p.kernels.name.tolist()") == ["aclnnCos_Cos"]


def test_a_running_profiler_is_left_intact(kernel, tmp_path):
    handler = f"{VENDOR}.tensorboard_trace_handler({str(tmp_path)!r}, analyse_flag=False)"
    kernel.ok(f"outer = {VENDOR}.profile(on_trace_ready={handler}); outer.start()")
    assert "Another profiler is running" in refusal(kernel)
    kernel.ok("x.cos(); outer.stop()")
    assert "aclnnCos" in next(tmp_path.glob("*/PROF_*/host/calls.txt")).read_text()


def test_a_profiler_inside_the_cell(kernel):
    kernel.ok(f"%%npuprof p -q --gc\nwith {VENDOR}.profile():\n    x.sin()")
    assert "the code stopped the profiler" in problems(kernel, "error")
    assert "ProfGCDetector" not in kernel.value("repr(gc.callbacks)")
    assert_works(kernel)


def test_torchs_own_profiler_inside_the_cell(kernel):
    reply = kernel.run("%%npuprof p -q\nwith torch.profiler.profile():\n    x.sin()")
    assert "Hint: Another profiler" in reply.traceback
    assert_works(kernel)


def test_collecting_a_profiler_that_never_started(kernel):
    kernel.ok(f"unused = {VENDOR}.profile()")
    kernel.ok("%%npuprof p -q\ndel unused\ngc.collect()\nx.sin();")
    assert kernel.value("p.ops.name[p.kernels.op].tolist()") == ["aclnnSin"]


def test_an_earlier_handler_keeps_its_folder(kernel, tmp_path):
    kernel.ok(
        f"handler = {VENDOR}.tensorboard_trace_handler({str(tmp_path)!r}, analyse_flag=False)"
    )
    assert_works(kernel)
    assert not list(tmp_path.iterdir())
    kernel.ok(f"with {VENDOR}.profile(on_trace_ready=handler):\n    x.sin()")
    assert len(list(tmp_path.glob("*_ascend_pt"))) == 1


def test_the_capture_after_one_stopped_in_its_warm_up(kernel):
    schedule = f"{VENDOR}.schedule(wait=0, warmup=1, active=1)"
    kernel.ok(f"with {VENDOR}.profile(schedule={schedule}):\n    x.sin()")
    kernel.ok("%%npuprof p -q\nx.sin();")
    assert "stopped during its warm-up" in problems(kernel, "error")
    assert_works(kernel)
