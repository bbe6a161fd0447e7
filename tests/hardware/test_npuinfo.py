import importlib
import json
import shutil
import threading

import pytest

import asc_notebook as an
from asc_notebook.hardware import watch as watch_module
from asc_notebook.hardware.smi import read_chips
from asc_notebook.hardware.watch import Sample, Watch
from asc_notebook.views.machine.watch import watch_html
from tests.hardware.machine import TOPOLOGY, dual_die
from tests.support.command import runner
from tests.support.kernel import running_kernel

needs_no_npu = pytest.mark.skipif(bool(shutil.which("npu-smi")), reason="needs a host without NPUs")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("npuinfo")) as running:
        running.ok("%load_ext asc_notebook\nimport os")
        yield running


@pytest.fixture
def kernel_with_smi(kernel, smi):
    kernel.ok(f"path, os.environ['PATH'] = os.environ['PATH'], {smi.path!r}")
    yield kernel
    kernel.ok("os.environ['PATH'] = path")


@needs_no_npu
def test_without_an_npu(kernel):
    verdict = "No NPU was found. Profiles will measure the"
    assert kernel.ok("%npuinfo").displays[0]["text/plain"].startswith(verdict)
    # Until torch is imported, each survey asks a new process about it.
    reply = kernel.ok("import torch\n%npuinfo --live")
    assert "nothing to plot" in reply.stdout
    assert verdict in reply.displays[0]["text/html"]
    assert "torch_npu is not installed" in kernel.run("%npuinfo --self-test").stderr


@pytest.mark.parametrize("line", ["--live 0", "--live nan", "--lve", "x", "--self-test cpu"])
def test_bad_options(kernel, line):
    reply = kernel.run(f"%npuinfo {line}")
    assert (reply.status, "UsageError" in reply.stderr) == ("error", True)


def test_the_report_keeps_text_as_text(smi, kernel_with_smi):
    smi.prints(dual_die(process="<img onerror=x>\x1b[2J"))
    smi.prints(TOPOLOGY, "-t")
    shown = kernel_with_smi.ok("%npuinfo").displays[0]
    assert "&lt;img onerror=x&gt;" in shown["text/html"]
    assert "\x1b" not in shown["text/plain"]
    for words in ("87%", "31.1 GiB of 64.0 GiB", "632268", "HCCS", "npu-smi 25.2.1"):
        assert words in shown["text/plain"]
        assert words in shown["text/html"]
    smi.prints("| NPU ID | <b>Name</b> |\n")
    shown = kernel_with_smi.ok("%npuinfo").displays[0]
    assert "| NPU ID | &lt;b&gt;Name&lt;/b&gt; |" in shown["text/html"]
    assert "shown as it came" in shown["text/plain"]


def test_the_command(smi, tmp_path, monkeypatch, capfd):
    # Until torch is imported, each survey asks a new process about it.
    importlib.import_module("torch")
    smi.prints(dual_die())
    smi.prints(TOPOLOGY, "-t")
    run = runner(tmp_path, monkeypatch, capfd)
    finished = run("info", "--json")
    report = json.loads(finished.out)
    assert finished.status == 0
    assert [chip["power_w"] for chip in report["chips"]] == [178.5, None, 170.0]
    assert [chip["idle"] for chip in report["chips"]] == [False, True, False]
    assert report["chips"][0]["processes"][0]["pid"] == 632268
    assert report["topology"]["rows"]["NPU0"] == ["X", "HCCS", "144-167"]
    assert run("info").out.startswith("This machine has 3 NPU chips")


def test_a_watch_outlasts_a_failed_reading_and_ends_by_itself(smi, monkeypatch):
    monkeypatch.setattr(watch_module, "_PAUSE_S", 0.01)
    smi.prints(dual_die())
    watch, ended = Watch(read_chips().rows, 2.5), threading.Event()
    # The watch's clock counts its samples, so that a busy machine cannot end it early.
    monkeypatch.setattr(watch, "_elapsed_s", lambda: len(watch.samples))
    smi.prints("busy")
    watch.start(lambda: smi.prints(dual_die()), ended.set)
    assert ended.wait(60)
    assert [len(sample.chips) for sample in watch.samples] == [3, 0, 3]


def test_the_plot_leaves_a_gap_for_a_failed_reading(smi):
    def sample(elapsed_s, percent):
        smi.prints(dual_die(percent))
        return Sample(elapsed_s, read_chips().rows)

    html = watch_html([sample(0, 0), sample(10, 50), Sample(20, []), sample(40, 100)], "")
    assert 'd="M0.0,72.0h0L50.0,36.0M200.0,0.0h0"' in html


@needs_no_npu
def test_raw_data_without_the_vendors_tools_names_the_command(tmp_path):
    (tmp_path / "run_ascend_pt/FRAMEWORK").mkdir(parents=True)
    with pytest.raises(an.CaptureError, match=r"On a machine with CANN.*analyse\("):
        an.load(tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["run_ascend_pt", "FRAMEWORK"]
