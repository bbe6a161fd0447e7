"""A saved notebook, and what a user must be able to do with it in any front end."""

import nbformat
from playwright.sync_api import expect

import asc_notebook as an
from asc_notebook.views.core import palette
from tests.support.card import eventually, pixels_of
from tests.support.synthetic.profiles import three_launches

US = 1000


def saved_notebook(path, *results):
    """A cell for each result, with its output."""
    cells = [
        nbformat.v4.new_code_cell(
            f"result_{number}",
            execution_count=number,
            outputs=[nbformat.v4.new_output("display_data", result._repr_mimebundle_())],
        )
        for number, result in enumerate(results, 1)
    ]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
    nbformat.write(notebook, path)
    return notebook


def card_and_comparison(folder):
    """The second has an ordinary Bokeh figure."""
    for name in ("before", "after"):
        (folder / name).mkdir()
    before = an.load(three_launches(folder / "before"))
    return before, an.compare(before, an.load(three_launches(folder / "after", "aten::gelu")))


def explore(card, is_live=False):
    """It draws `three_launches`, zooms, shows a kernel's launch, searches and drills down."""
    assert card.pixels(palette.color_of("MatMul")).sum() > 2000
    card.wheel("Stream 2", 600 * US, -200)
    card.click("Stream 2", 600 * US)
    expect(card.inspector).to_contain_text("aclnnLaunch")
    expect(card.inspector).to_contain_text("Duration200 µs")
    start, _ = card.window()
    card.page.keyboard.type("dda")
    eventually(lambda: card.window()[0] != start)
    card.page.keyboard.press("Escape")
    card.root.get_by_label("Search spans").fill("relu")
    expect(card.root.locator(".asc-counter")).to_have_text("2 found")
    card.tab("Operators")
    (card.drill if is_live else card.root).get_by_role("button", name="MatMul").click()
    expect(card.root.locator(".asc-panel:visible")).to_contain_text("Input shapes")


def check_plot(root):
    root.locator(".asc-plot").scroll_into_view_if_needed()
    plot = root.locator(".asc-plot[data-drawn]")
    paper = root.evaluate("card => getComputedStyle(card).backgroundColor")
    eventually(lambda: not pixels_of(plot, paper).all())
