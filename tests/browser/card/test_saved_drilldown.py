"""The drill-down, the rankings and the search where no Jupyter kernel answers."""

import json
import re

import pytest
from playwright.sync_api import expect

import asc_notebook as an
from asc_notebook.views.core.view import MIME_TYPE
from tests.browser.card.test_saved_outputs import RESTART
from tests.support.captures import ALEXNET, OUTPUT, read_rows
from tests.support.card import Card, show
from tests.support.requirements import ROOT
from tests.support.synthetic.many_steps import many_steps
from tests.support.synthetic.profiles import paused, two_call_paths

US, MS = 1000, 1_000_000
LAGGING = "cuda-2021-resnet50/resnet50_num_workers_0"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="module")
def alexnet_report(real, pages):
    return real(ALEXNET).export(pages / "alexnet.html")


@pytest.fixture(scope="module")
def large_output(pages):
    """A notebook's output, as a front end without the extension shows it."""
    file, html = pages / "large.html", many_steps()._repr_mimebundle_()["text/html"]
    file.write_text(f"<!doctype html><meta charset=utf-8>{html}", encoding="utf-8")
    return file


def opened(page, file):
    page.goto(file.as_uri())
    card = Card(page)
    card.root.locator(".asc-tabs").wait_for()
    return card


def rows(card):
    return card.root.locator(".asc-panel-operators tbody tr")


def expect_totals(card, *wanted):
    """Each row's name, calls and total."""
    starts = [re.compile("^" + re.escape("".join(cells))) for cells in wanted]
    expect(rows(card)).to_have_text(starts)


def summary(card):
    return card.root.locator(".asc-calls-summary")


def ranked(card):
    card.inspector.locator(".asc-rank").first.wait_for()
    return [
        " ".join(text.split()) for text in card.inspector.locator(".asc-rank").all_inner_texts()
    ]


def click_line(card, number):
    card.tab("Lines")
    label = card.page.locator(".asc-number", has_text=re.compile(f"^{number}$"))
    card.root.locator("button.asc-line", has=label).click()


def click_step(card, at=0):
    card.drawn()
    card.page.mouse.click(*centre(card.root.locator(".asc-step").nth(at)))


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def kernel_count(card):
    return sum(map(int, rows(card).locator("td:nth-child(2)").all_inner_texts()))


def test_a_line_of_a_report_has_its_own_kernels(offline_page, alexnet_report, captures):
    card = opened(offline_page, alexnet_report)
    click_line(card, 354)
    rows(card).first.wait_for()
    assert kernel_count(card) == 134
    expect(summary(card)).to_contain_text("134 kernels")
    card.tab("Timeline")
    card.scene.locator(".asc-surface").press("Escape")
    card.tab("Operators")
    assert kernel_count(card) == len(read_rows(captures / ALEXNET / OUTPUT / "kernel_details.csv"))


def test_the_filter_finds_modules_and_printed_shapes(offline_page, alexnet_report, captures):
    card = opened(offline_page, alexnet_report)
    card.tab("Operators")
    table = read_rows(captures / ALEXNET / OUTPUT / "kernel_details.csv")
    shaped = sum("32,3,224,224" in row["Input Shapes"] for row in table)
    for text, count in (("Conv2d_0", 10), ("32×3×224×224 FLOAT NCHW", shaped)):
        card.root.get_by_label("Filter").fill(text)
        assert kernel_count(card) == count > 0


def test_a_double_click_goes_down_one_level(offline_page, alexnet_report):
    card = opened(offline_page, alexnet_report)
    card.tab("Operators")
    rows(card).first.dblclick()
    expect(card.root.locator(".asc-calls th").first).to_have_text("Input shapes")


def test_the_keyboard_goes_down_and_up_and_sorts(offline_page, tmp_path):
    card = opened(offline_page, many_steps(1, 6).export(tmp_path / "report.html"))
    card.tab("Operators")
    focused, press = card.root.locator(":focus"), offline_page.keyboard.press
    card.root.get_by_role("button", name="MatMul", exact=True).focus()
    for key, text in (
        ("Enter", "64,128;128,1000"),
        ("ArrowDown", "64,128;128,10"),
        ("ArrowRight", "MatMul"),
        ("ArrowLeft", "64,128;128,10"),
        ("Backspace", "MatMul"),
        ("Shift+Tab", "Share"),
        ("Enter", "Share ▾"),
        ("Enter", "Share ▴"),
    ):
        press(key)
        expect(focused).to_have_text(text)
    expect_totals(card, ("Add", "4", "20.0 µs"), ("MatMul", "2", "130 µs"))


def test_a_frame_and_a_node_have_the_calls_of_their_path_only(offline_page, tmp_path):
    card = opened(offline_page, an.load(two_call_paths(tmp_path)).export(tmp_path / "report.html"))
    card.tab("Flame graph")
    card.drawn()
    # `aten::linear` is the last 30 µs of the 330 µs.
    card.scene.click(position={"x": card.scene.bounding_box()["width"] - 10, "y": 50})
    card.press("All its calls")
    expect_totals(card, ("MatMul", "2", "30.0 µs"))
    card.press("Host operators")
    expect(card.root.locator(".asc-calls")).to_contain_text("were not saved")

    card.tab("Graph")
    card.drawn()
    card.scene.locator(".asc-surface").press("Enter")
    expect(card.root.locator(".asc-graph > .asc-summary")).to_contain_text("aten::mm 300 µs")
    card.press("Show its operators")
    expect_totals(card, ("MatMul", "1", "300 µs"))


def test_a_step_ranks_its_pauses_without_a_kernel(offline_page, tmp_path):
    card = opened(offline_page, paused().export(tmp_path / "report.html"))
    click_step(card)
    assert ranked(card) == [
        "Python at train.py:2 time.sleep(0.3) 1× 300 ms",
        "Python at train.py:4 decode() 1× 40.0 ms",
        "Optimizer.step 1× 30.0 ms",
        "Other time outside operators 2× 15.0 ms",
        "aten::mm 1× 10.0 ms",
        "loading 1× 5.00 ms",
    ]
    card.inspector.locator(".asc-rank").first.click()
    card.inspector.get_by_role("button", name="train.py:2").click()
    expect(card.root.locator(".asc-line.asc-chosen")).to_contain_text("time.sleep(0.3)")
    card.tab("Timeline")
    click_step(card)
    card.inspector.locator(".asc-rank", has_text="Optimizer.step").click()
    expect(card.inspector).to_contain_text("train.py:5")


@pytest.mark.parametrize("form", ["live", "report", "output"])
def test_a_step_has_its_own_kernels_though_the_device_lags(request, real, captures, tmp_path, form):
    """A third of each step's kernels run while the host is in the next step."""
    file, profile = tmp_path / "lag.html", real(LAGGING)
    if form == "live":
        card = show(request.getfixturevalue("lab"), "lag", captures / LAGGING)
    else:
        file.write_text(f"<meta charset=utf-8>{profile._repr_mimebundle_()['text/html']}", "utf-8")
        page = request.getfixturevalue("offline_page")
        card = opened(page, profile.export(file, overwrite=True) if form == "report" else file)
    # The trace has 8,772 kernels, and each of its six steps launches the same.
    for at in (0, 3):
        card.tab("Timeline")
        click_step(card, at)
        expect(card.inspector).to_contain_text(f"Step {5 + at}")
        card.press("Drill down")
        panel = card.drill if form == "live" else summary(card)
        expect(card.root.get_by_role("button", name=f"✕ Step {5 + at}").first).to_be_visible()
        expect(panel).to_contain_text("1,462 kernels")


def test_totals_are_exact_though_most_calls_were_not_saved(offline_page, large_output):
    card = opened(offline_page, large_output)
    click_line(card, 7)
    expect_totals(card, ("MatMul", "6,000", "240 ms"))
    card.root.get_by_label("Filter").fill("layer199")
    expect_totals(card, ("MatMul", "30", "1.25 ms"))
    click_line(card, 8)
    rows(card).first.click()
    expect_totals(card, ("64,10", "12,000", "60.0 ms"))
    rows(card).first.click()
    expect(summary(card)).to_contain_text(re.compile(r"12,000 kernels.*Only [\d,]+ of them"))

    card.tab("Timeline")
    click_step(card, -1)
    assert ranked(card) == [
        *("MatMul 200× 8.05 ms", "Add 400× 2.00 ms"),
        *("Time outside operators 599× 53.9 ms", "aten::add 400× 4.00 ms", "aten::mm 200× 2.00 ms"),
    ]
    card.inspector.locator(".asc-rank").first.click()
    expect(card.inspector).to_contain_text("64×128, 128×1000")
    card.press("Drill down")
    expect(card.root.locator(".asc-trail")).to_contain_text("Step 30")


def test_what_a_large_output_cannot_answer_says_so(offline_page, large_output):
    card = opened(offline_page, large_output)
    card.root.get_by_label("Search spans").fill("matmul")
    expect(card.root.locator(".asc-counter")).to_have_text(re.compile("^6,000 found, .* merged"))
    offline_page.keyboard.down("Shift")
    card.drag(card.point(None, 100 * MS), card.point(None, 500 * MS))
    offline_page.keyboard.up("Shift")
    expect(card.inspector).to_contain_text("only the longest calls")
    card.press("Drill down")
    expect(card.root.locator(".asc-calls")).to_contain_text("were not saved")
    expect(rows(card)).to_have_count(0)


def test_a_span_keeps_its_shapes_and_line_or_says_that_it_lost_them(offline_page, alexnet_report):
    card = opened(offline_page, alexnet_report)
    search = card.root.get_by_label("Search spans")
    search.fill("trans_TransData_0")
    search.press("Enter")
    expect(card.inspector).to_contain_text("32×3×224×224 FLOAT NCHW")
    card.inspector.get_by_role("button", name="main.py:354", exact=True).click()
    expect(card.root.locator(".asc-line.asc-chosen")).to_contain_text("354")
    card.tab("Timeline")
    search.fill("AscendCL@")
    search.press("Enter")
    expect(card.inspector).to_contain_text("Only its name and times were saved")


def test_a_notebook_answers_the_same_before_and_after_a_restart(lab, captures):
    card = show(lab, "restarted", captures / ALEXNET, own_kernel=True)

    def rankings():
        card.tab("Timeline")
        click_step(card)
        expect(card.inspector).to_contain_text("Step")
        step = ranked(card)
        lab.page.keyboard.down("Shift")
        card.drag(card.point(None, 18 * MS), card.point(None, 60 * MS))
        lab.page.keyboard.up("Shift")
        expect(card.inspector).not_to_contain_text("Step")
        return step, ranked(card), card.inspector.get_by_text(" more").all_inner_texts()

    live = rankings()
    card.tab("Operators")
    expect(card.drill.locator(".asc-scope")).to_be_visible()
    card.tab("Timeline")
    card.inspector.get_by_label("Clear the selection").click()
    card.tab("Operators")
    expect(card.drill.locator(".asc-scope")).to_be_hidden()

    lab.page.evaluate(RESTART)
    lab.command("docmanager:save")
    lab.open("restarted.ipynb")
    assert rankings() == live
    click_line(card, 354)
    expect(summary(card)).to_contain_text("134 kernels")


def test_an_output_of_the_first_release_does_not_pass_its_table_for_a_lines(lab):
    saved = json.loads((ROOT / "tests" / "browser" / "payload_1.json").read_text())
    lab.new_notebook("first.ipynb", f"display({{{MIME_TYPE!r}: {saved!r}}}, raw=True)")
    lab.run_cell(0)
    card = Card(lab.page)
    card.tab("Lines")
    card.root.locator("button.asc-line").first.click()
    expect(card.root.locator(".asc-panel-operators")).to_contain_text("of the whole profile, not")
