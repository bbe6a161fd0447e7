"""What results say of moments, absent memory and our errors, and what their exports hold."""

from playwright.sync_api import expect

import asc_notebook as an
from tests.support.captures import OUTPUT
from tests.support.card import show
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers.ascend import torch_npu_tables, torch_npu_text


def test_steps_and_details_are_on_the_rulers_axis(lab, tmp_path):
    card = show(lab, "axis", torch_npu_text(tmp_path, paper_job()))
    card.drawn()
    # The first operator comes 20 µs into step 7, and its Relu kernel runs from 350 to 400.
    card.root.get_by_text("Step 7 ·").first.click()
    expect(card.inspector).to_contain_text("from 0 ns")
    card.click("Stream", 375_000)
    expect(card.inspector).to_contain_text("Start350.000 µs")
    expect(card.inspector).not_to_contain_text("start_ns")


def test_missing_memory_files_are_named(offline_page, tmp_path):
    page, capture = offline_page, torch_npu_text(tmp_path, paper_job())
    for name in ("memory_record.csv", "operator_memory.csv"):
        (capture / OUTPUT / name).unlink()
    page.goto(an.load(capture).export(tmp_path / "report.html").as_uri())
    for tab in ("Memory", "Lines"):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(".asc-panel:visible")).to_contain_text("missing from the capture")
    expect(page.locator(".asc-card")).not_to_contain_text("Nothing was allocated")


def test_our_error_is_a_message_and_stops_run_all(lab, tmp_path):
    for rank in (0, 1):
        torch_npu_text(tmp_path, paper_job(rank))
    # The kernel drops only the cells that have reached it when the error comes.
    first = f"import time, asc_notebook as an; time.sleep(2)\nan.load({str(tmp_path)!r})"
    cells = first, "print('went on')"
    lab.new_notebook("refused.ipynb", *cells)
    lab.page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells').catch(() => 0)")
    failed, following = lab.page.locator(".jp-OutputArea").all()
    expect(failed).to_contain_text("rank=")
    lines = failed.inner_text().strip().splitlines()
    assert (len(lines), lines[0].partition(":")[0]) == (2, "CaptureError")
    assert lines[1].endswith("line 2)")
    expect(following).to_be_empty()


def test_an_exported_notebook_ranks_what_its_capture_has(lab, tmp_path):
    an.load(torch_npu_tables(tmp_path, paper_job())).export(lab.folder / "analysis.ipynb")
    lab.open("analysis.ipynb")
    notebook = lab.page.locator(".jp-Notebook:visible")
    # Two steps with 200 and 300 µs of MatMul each.
    expect(notebook.locator(".dataframe tr", has_text="MatMul").first).to_contain_text("1000.0")
    expect(notebook).to_contain_text("too little to rank by op, module, line")
    expect(notebook.locator(".dataframe", has_text="(unattributed")).to_have_count(0)


def test_the_results_of_checks_are_exported(lab, offline_page):
    lab.new_notebook(
        "checks.ipynb",
        "%load_ext asc_notebook\nimport copy, torch, asc_notebook as an",
        "%%npucheck check -q\ny = torch.zeros(4).log()",
        "model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(30)))\n"
        "other = copy.deepcopy(model)\nother[20].bias.data += 1\n"
        "check.export('check.html')\n"
        "an.compare_layers(other, model, torch.ones(4)).export('layers.html')",
    )
    output = [lab.run_cell(index) for index in range(3)][-1]
    expect(output).to_contain_text("Path('layers.html')")
    offline_page.goto((lab.folder / "check.html").as_uri())
    expect(offline_page.locator(".asc-verdict")).to_contain_text("first Inf comes from aten::log")
    offline_page.goto((lab.folder / "layers.html").as_uri())
    expect(offline_page.locator(".asc-verdict")).to_contain_text("20 (Linear) is the first")
    offline_page.locator(".asc-plot[data-drawn]").wait_for()
    # Ten of the 30 layers and the model show at first. The others fall into place around them.
    offline_page.get_by_role("button", name="(21 more)").click()
    layers = offline_page.locator("tbody td:first-child", has_text="Linear")
    expect(layers).to_have_text([f"{number} (Linear)" for number in range(30)])
