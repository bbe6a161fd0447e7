"""The notebooks as they are shipped, before anyone runs them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.lab import TIMEOUT_MS, LabPage, chromium, running_lab
from tests.support.requirements import ROOT
from tests.support.results import pictures

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
WIDTHS = "images => Promise.all(images.map(i => i.decode().then(() => i.naturalWidth)))"


def code_cells(path):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def outputs(path):
    return [output for cell in code_cells(path) for output in cell.outputs]


def stills(path):
    bundles = (output.get("data", {}) for output in outputs(path))
    return [bundle for bundle in bundles if "asc-still" in bundle.get("text/html", "")]


def results(path):
    """The text of each of our results. Its still copy is made from the same content."""
    return [bundle["text/plain"] for bundle in stills(path)]


def picture_count(path):
    return sum(len(pictures(bundle)) for bundle in stills(path))


def test_every_notebook_has_findings_to_check():
    findings = Path(__file__).with_name("findings").glob("*.ipy")
    assert {path.stem for path in findings} == {path.stem for path in NOTEBOOKS} != set()


@each_notebook
def test_it_was_run_once_from_top_to_bottom(path):
    counts = [cell.execution_count for cell in code_cells(path)]
    assert counts == list(range(1, len(counts) + 1))


@each_notebook
def test_it_is_small_and_holds_no_errors_widgets_or_progress(path):
    assert path.stat().st_size < 200_000
    assert "widgets" not in nbformat.read(path, as_version=4).metadata
    for output in outputs(path):
        if output.output_type == "stream":
            assert output.name == "stdout"
            assert "\r" not in output.text
        else:
            assert set(output.data) - {"text/html"} == {"text/plain"}


@each_notebook
def test_it_holds_no_absolute_path(path):
    texts = [output.get("text") or output.data["text/plain"] for output in outputs(path)]
    assert re.findall(r"(?<![\w/])(?:~|/\w+|[A-Z]:)[/\\]\S+", "\n".join(texts)) == []


@each_notebook
def test_each_result_names_its_device(path):
    labels = {"cluster_capture": r"NPU.*synthetic", "tune_kernel": "synthetic data"}
    label = labels.get(path.stem, r"\b(CPU|CUDA|NPU)\b")
    assert results(path)
    assert [text for text in results(path) if not re.search(label, text)] == []


def test_the_saved_advice_names_both_changes_made_to_resnet():
    (advice,) = (t for t in results(ROOT / "notebooks/resnet50.ipynb") if t.startswith("Advice"))
    assert "fuse_conv_bn_eval" in advice
    assert "channels_last" in advice


def test_the_saved_sweep_reaches_the_batch_at_which_the_gain_ends():
    path = ROOT / "notebooks/batch_sweep.ipynb"
    rows = re.findall(r"^batch=\d+ .* ([\d,]+) +[\d.]+ \w+$", results(path)[0], re.MULTILINE)
    *smaller, largest = (int(rate.replace(",", "")) for rate in rows)
    assert len(smaller) == 4
    assert max(smaller) >= 0.9 * largest


def test_the_chinese_quick_start_runs_the_code_of_the_english_one():
    english, chinese = (
        "\n".join(cell.source for cell in code_cells(ROOT / f"notebooks/{name}.ipynb"))
        for name in ("quickstart", "quickstart.zh-CN")
    )
    assert chinese.replace("运行设备：", "Running on") == f"%env ASC_NOTEBOOK_LANG=zh\n{english}"


def test_stock_nbconvert_shows_every_picture(tmp_path):
    command = [sys.executable, "-m", "nbconvert", "--to", "html", "--output-dir", tmp_path]
    subprocess.run([*command, *NOTEBOOKS], check=True, capture_output=True, timeout=600)
    for path in NOTEBOOKS:
        page = (tmp_path / f"{path.stem}.html").read_text(encoding="utf-8")
        assert len(re.findall(r'<img[^>]* src="data:image/png', page)) == picture_count(path)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with sync_playwright() as playwright:
        page = chromium(playwright).new_page()
        with running_lab(folder) as server:
            lab = LabPage(page, folder, *server)
            lab.open_launcher()
            yield lab


@each_notebook
def test_jupyterlab_shows_every_picture_while_it_is_untrusted(lab, path):
    shutil.copy(path, lab.folder)
    lab.close_documents()
    lab.command("docmanager:open", path=path.name, kernelPreference={"shouldStart": False})
    expect(lab.page.locator(".asc-still")).to_have_count(len(results(path)), timeout=TIMEOUT_MS)
    widths = lab.page.locator(".asc-still img").evaluate_all(WIDTHS)
    assert widths == [900] * picture_count(path)
    cells = "[...window.jupyterapp.shell.currentWidget.model.cells]"
    assert not lab.page.evaluate(f"{cells}.some(cell => cell.outputs?.length && cell.trusted)")
