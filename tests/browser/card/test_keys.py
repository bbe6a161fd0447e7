"""Keys meant for a card stay in it. To the notebook, A adds a cell and D twice deletes one."""

import nbformat
import pytest
from playwright.sync_api import expect

import asc_notebook as an
from tests.support.card import Card, eventually, show
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers.ascend import torch_npu_text

ACCENT = "rgb(43, 125, 233)"
WITHOUT_EXTENSION = "display({'text/html': prof._repr_mimebundle_()['text/html']}, raw=True)"
# VS Code's webview hands the workbench every key that bubbles up to its window.
FORWARD_KEYS = "window.forwarded = []; addEventListener('keydown', e => forwarded.push(e.key)); 0"


@pytest.fixture
def capture(tmp_path):
    return torch_npu_text(tmp_path, paper_job())


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def assert_harmless(lab, keys="d d a b x m Escape d d Control+Backspace"):
    cells = lab.sources()
    press(lab.page, keys)
    # JupyterLab runs a shortcut a moment after its key.
    lab.page.wait_for_timeout(200)
    assert lab.sources() == cells


def assert_pans(card):
    """W zooms in by a quarter, and each D then moves on by 12% of the view."""
    press(card.page, "0 w w w")
    start, end = card.window()
    press(card.page, "d d")
    assert card.window()[0] == pytest.approx(start + 0.24 * (end - start))
    press(card.page, "0")


def clicks_around_the_timeline(card):
    root = card.root
    yield root.locator(".asc-step").first.click()
    yield root.locator(".asc-step").first.click(modifiers=["Shift"])
    yield card.press("Clear the selection")
    yield root.locator(".asc-ruler").click(position={"x": 200, "y": 5})
    yield root.locator(".asc-strip").click()
    yield card.tab("Timeline")
    yield root.locator(".asc-verdict").click()
    yield root.locator(".asc-verdict").click(modifiers=["Shift"])


@pytest.mark.parametrize("drawn_by", ["extension", "script"])
def test_after_any_click_the_keys_move_the_timeline_and_not_the_cells(lab, capture, drawn_by):
    load = f"import asc_notebook as an\nprof = an.load({str(capture)!r})"
    shown = "prof" if drawn_by == "extension" else WITHOUT_EXTENSION
    lab.new_notebook(f"keys-{drawn_by}.ipynb", load, shown, "print('next')")
    lab.run_cell(0)
    lab.run_cell(1)
    card, cells = Card(lab.page), lab.sources()
    card.drawn()
    for _ in clicks_around_the_timeline(card):
        assert_harmless(lab, "d d a b x m")
        assert_pans(card)
        expect(card.root).to_have_css("border-color", ACCENT)
        lab.page.locator(".jp-InputPrompt").first.click()
        expect(card.root).not_to_have_css("border-color", ACCENT)

    card.root.get_by_label("Search spans").click()
    press(lab.page, "a d d")
    expect(card.root.get_by_label("Search spans")).to_have_value("add")
    assert_harmless(lab)

    card.root.get_by_label("Search spans").click()
    press(lab.page, "Control+s")
    expect(lab.page.get_by_text("Saving completed")).to_be_visible()
    assert nbformat.read(lab.folder / f"keys-{drawn_by}.ipynb", 4).cells[1].outputs

    card.tab("Timeline")
    press(lab.page, "Shift+Enter")
    expect(lab.page.locator(".jp-Cell.jp-mod-active")).to_contain_text("print('next')")
    press(lab.page, "d d")
    eventually(lambda: lab.sources() == cells[:2])


def test_the_live_drill_down_keeps_its_keys_when_its_buttons_vanish(lab, capture):
    card = show(lab, "drill-keys", capture, "prof.explore()")
    card.tab("Operators")
    expect(card.rows()).to_have_count(4)
    card.rows().last.click()
    # The type has one shape, so the row that was clicked is gone.
    expect(card.rows()).to_have_count(1)
    expect(card.rows()).to_be_focused()
    assert_harmless(lab)
    card.drill.get_by_role("button", name="Show in timeline").click()
    card.inspector.wait_for()
    assert_pans(card)
    assert_harmless(lab)


def test_a_drill_down_on_its_own_keeps_its_keys(lab, capture):
    explore = f"import asc_notebook as an\nan.load({str(capture)!r}).explore()"
    lab.new_notebook("explore-keys.ipynb", "1", explore)
    drill = lab.run_cell(1).locator(".asc-drill")
    for target in (drill.locator(".asc-pane"), drill.get_by_role("button", name="Calls")):
        target.click()
        assert_harmless(lab)


def test_only_commands_bubble_out_of_a_card_and_tab_leaves_it(offline_page, capture, tmp_path):
    page, card = offline_page, Card(offline_page)
    page.goto(an.load(capture).export(tmp_path / "report.html").as_uri())
    page.evaluate(FORWARD_KEYS)
    card.drawn()
    for _ in clicks_around_the_timeline(card):
        assert_pans(card)
    card.tab("Advice")
    card.root.get_by_role("tabpanel").get_by_role("button", name="Show in timeline").first.click()
    assert_pans(card)
    card.tab("Operators")
    card.root.locator("tbody button:visible").first.click()
    press(page, "d d Delete Control+x Control+k F2")
    assert [key for key in page.evaluate("forwarded") if key != "Control"] == ["k", "F2"]

    for _ in range(30):
        press(page, "Tab")
        if not card.root.evaluate("card => card.matches(':focus-within')"):
            break
    else:
        pytest.fail("Tab never left the card.")
