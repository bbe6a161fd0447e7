"""The drill-down that a Jupyter kernel draws, in a card and as `explore()`."""

import pytest
from playwright.sync_api import expect

from tests.support.captures import ALEXNET
from tests.support.card import Card, show
from tests.support.lab import LabPage, running_lab
from tests.support.synthetic.profiles import paused, three_launches, two_call_paths

US, MS = 1000, 1_000_000
SELECTED = "print(prof.explore().selection.name.tolist())"
RESTART = (
    "async () => { await window.jupyterapp.shell.currentWidget.sessionContext.restartKernel() }"
)
ICONS = """drill => [drill, ...drill.querySelectorAll('*')]
    .map(node => getComputedStyle(node, '::before'))
    .filter(style => style.display != 'none' && style.content.includes('\\uf127')).length"""


@pytest.fixture(scope="module")
def plain_lab(browser, tmp_path_factory):
    folder, size = tmp_path_factory.mktemp("plain"), {"width": 1280, "height": 1200}
    with running_lab(folder, extension=False) as server, browser.new_page(viewport=size) as page:
        yield LabPage(page, folder, *server)


def explored(lab, name, path, **options):
    cell = f"import asc_notebook as an\nprof = an.load({str(path)!r})\nprof.explore()"
    lab.new_notebook(f"{name}.ipynb", cell, SELECTED, **options)
    drill = lab.run_cell(0).locator(".asc-drill")
    expect(names(drill)).to_have_text(["MatMul", "Relu"])
    return drill


def names(drill):
    return drill.locator(".asc-row:visible > button")


def figures(drill, name):
    return drill.locator(".asc-row:visible", has_text=name).locator(".asc-cells > span")


def test_the_filter_finds_a_module_and_a_printed_shape(lab, captures):
    card = show(lab, "filter", captures / ALEXNET)
    card.tab("Operators")
    box = card.drill.get_by_placeholder("Filter")
    box.fill("Conv2d_0")
    expect(card.drill.locator(".asc-pane > * > b")).to_contain_text("10 kernels")
    # kernel_details.csv has two kernels with this input.
    box.fill("32×3×224×224 FLOAT NCHW,")
    expect(card.rows()).to_have_text(["TransData"])
    expect(figures(card.drill, "TransData").first).to_have_text("2")


def test_a_frame_opens_with_its_own_figures(lab, tmp_path):
    card = show(lab, "frame", two_call_paths(tmp_path))
    card.tab("Flame graph")
    card.press("Host time")
    card.drawn()
    # Of 400 µs, `aten::linear` has one half, and the `aten::mm` under it the first 120 of that.
    box = card.scene.bounding_box()
    for share in (0.1, 0.6):
        lab.page.mouse.move(box["x"] + share * box["width"], box["y"] + 70)
        if card.root.locator(".asc-tooltip:visible", has_text="aten::mm").count():
            break
    lab.page.mouse.down()
    lab.page.mouse.up()
    expect(card.root.locator(".asc-summary:visible")).to_contain_text("aten::mm 120 µs")
    card.press("All its calls")
    expect(card.drill.locator(".asc-pane")).to_contain_text("4 operator calls, 120 µs")
    expect(card.drill.locator(".asc-scope")).to_contain_text("aten::mm · 120 µs · 2 calls")
    expect(figures(card.drill, "aten::mm").first).to_have_text("2")


def test_a_slow_step_ranks_its_pause_first_and_leads_to_the_line(lab, tmp_path):
    card = show(lab, "pause", paused().save(tmp_path / "paused.npuprof"))
    card.drawn()
    card.root.locator(".asc-step:visible").click()
    first = card.inspector.locator(".asc-rank").first
    expect(first).to_have_text("Python at train.py:2 time.sleep(0.3)1×300 ms")
    card.press("Drill down")
    expect(card.rows().first).to_contain_text("time.sleep(0.3)")
    card.tab("Timeline")
    first.click()
    expect(card.inspector.locator(".asc-place")).to_have_text("train.py:2time.sleep(0.3)")


def test_escape_widens_the_table(lab, tmp_path):
    card = show(lab, "escape", three_launches(tmp_path), SELECTED)
    card.click("Stream 2", 975 * US)
    card.tab("Operators")
    expect(card.rows()).to_have_text(["Call 1"])
    card.tab("Timeline")
    card.click("Stream 2", 975 * US)
    expect(card.inspector).to_contain_text("Relu")
    lab.page.keyboard.press("Escape")
    card.tab("Operators")
    expect(card.rows()).to_have_text(["MatMul", "Relu"])


def test_two_cards_do_not_steer_each_other(lab, tmp_path):
    first = show(lab, "two", three_launches(tmp_path), "prof", SELECTED)
    lab.run_cell(1)
    second = Card(lab.page, 1)
    for card, name in ((first, "MatMul"), (second, "Relu")):
        card.tab("Operators")
        expect(card.rows()).to_have_text(["MatMul", "Relu"])
        card.rows().get_by_text(name).click()
        expect(card.rows()).to_have_text(["(no shapes)"])
    expect(lab.run_cell(2)).to_have_text("['Relu']")
    expect(first.drill.locator(".asc-crumb:visible").last).to_have_text("› MatMul")


def test_a_selection_outlasts_six_more_profiles(lab, tmp_path):
    more = "for n in range(6):\n    prof.select(start_ns=n)._repr_mimebundle_()"
    card = show(lab, "six", three_launches(tmp_path), more, SELECTED)
    card.tab("Operators")
    card.drill.get_by_role("button", name="Relu").click()
    expect(card.rows()).to_have_text(["(no shapes)"])
    lab.run_cell(1)
    expect(lab.run_cell(2)).to_have_text("['Relu']")


@pytest.mark.parametrize("between_ms", [0, 250])
def test_a_double_click_goes_one_level_without_the_extension(plain_lab, tmp_path, between_ms):
    """The second click comes before the Jupyter kernel has answered the first, or after."""
    lab, mouse = plain_lab, plain_lab.page.mouse
    drill = explored(lab, f"double{between_ms}", three_launches(tmp_path))
    names(drill).first.hover()
    for count in (1, 2):
        mouse.down(click_count=count)
        mouse.up(click_count=count)
        lab.page.wait_for_timeout(between_ms)
    # The Jupyter kernel has dealt with both clicks once it has run a cell.
    expect(lab.run_cell(1)).to_have_text("['MatMul', 'MatMul']")
    expect(names(drill)).to_have_text(["(no shapes)"])
    names(drill).first.click()
    expect(names(drill)).to_have_text(["Call 2", "Call 1"])


def test_keys_stay_in_explore_without_the_extension(plain_lab, tmp_path):
    drill = explored(plain_lab, "keys", three_launches(tmp_path))
    cells = plain_lab.sources()
    for target in (drill.locator(".asc-sort").first, drill.locator(".asc-pane b")):
        for keys in ("a", "dd"):
            target.click()
            plain_lab.page.keyboard.type(keys)
            assert plain_lab.sources() == cells


@pytest.mark.parametrize("front_end", ["lab", "plain_lab"])
def test_explore_stays_readable_after_a_restart_and_a_reload(request, front_end, tmp_path):
    lab = request.getfixturevalue(front_end)
    drill = explored(lab, "restart", three_launches(tmp_path), own_kernel=True)
    output = lab.page.locator(".jp-OutputArea").first
    expect(output).not_to_contain_text("Jupyter kernel", use_inner_text=True)
    lab.page.evaluate(RESTART)
    lab.page.wait_for_selector(".asc-drill.jupyter-widgets-disconnected")
    assert drill.evaluate(ICONS) == 0
    expect(output.get_by_text("has lost its Jupyter kernel")).to_be_visible()
    expect(names(drill)).to_have_text(["MatMul", "Relu"])

    lab.command("docmanager:save")
    lab.open("restart.ipynb")
    row = output.get_by_role("row", name="MatMul")
    expect(row.get_by_role("cell").nth(2)).to_have_text("300 µs")
    expect(output.get_by_text("This is a still copy")).to_be_visible()
    error = output.get_by_text("model not found")
    error.wait_for(state="attached")
    expect(error).to_be_hidden()
    lab.errors[:] = [text for text in lab.errors if "widget model not found" not in text]
