"""A job's timeline, and the ways to a rank's card: in JupyterLab, and in a report."""

import pytest
from playwright.sync_api import expect

from asc_notebook.views.core import palette
from tests.browser.card.test_saved_outputs import WIDGETS_WITHOUT_KERNEL
from tests.support.card import Card
from tests.support.synthetic.late_job import load_job, write_late_job

US = 1000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ranks 0, 4 and 6 are those that matter."""
    return write_late_job(tmp_path_factory.mktemp("job"), size=9, late=6)


def opened(page):
    return page.locator(".asc-rank-card")


def click_column(card, rank):
    plot = card.root.locator(".asc-plot[data-drawn]").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    # The names of the rows take about 150 pixels, and the toolbar 30.
    card.page.mouse.click(box["x"] + 150 + (box["width"] - 180) * (rank + 0.5) / 9, box["y"] + 40)


def follows_the_wait_to_the_late_rank(card):
    card.tab("Timeline")
    red = card.pixels(palette.LATE, within=10)
    x = card.point("Collectives", 700 * US)[0] - card.scene.bounding_box()["x"]
    assert red.nonzero()[1].mean() == pytest.approx(x, abs=2)
    card.page.mouse.move(*card.point("Collectives", 500 * US))
    told = "Waiting 400 µs, transfer 100 µs. Rank 6 came last, 400 µs after rank 0."
    expect(card.scene.locator(".asc-tooltip")).to_contain_text(told)
    card.click("Collectives", 500 * US)
    expect(card.inspector).to_contain_text(told)
    card.press("Rank 6: 100 µs, came late")
    card.inspector.get_by_role("button", name="Open rank 6").click()
    expect(opened(card.page).locator(".asc-heading")).to_contain_text("rank 6")


def test_any_rank_opens_through_the_kernel_and_without_one_the_card_says_how(lab, folder):
    page = lab.page
    threads = "from concurrent.futures import ThreadPoolExecutor"
    load = f"an.load_cluster({str(folder)!r}, ThreadPoolExecutor(1))"
    lab.new_notebook("job.ipynb", f"import asc_notebook as an\n{threads}\n{load}")
    lab.run_cell(0)
    card = Card(page)
    click_column(card, 7)
    expect(opened(page).locator(".asc-heading")).to_contain_text("rank 7")
    rank = Card(page, 1)
    rank.click("Stream 2", 100 * US)
    rank.drawn("kernel")
    expect(rank.inspector).to_contain_text("train.py:7")

    card.press("Close rank 7")
    for key in ("Home", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(opened(page).locator(".asc-heading")).to_contain_text("rank 1")
    card.press("Close rank 1")
    follows_the_wait_to_the_late_rank(card)
    expect(card.root.get_by_title("Kernels", exact=True)).to_have_count(3)
    assert len(lab.sources()) == 1

    lab.command("docmanager:save")
    lab.shut_down_kernels()
    lab.open("job.ipynb", with_kernel=False)
    card.tab("Timeline")
    expect(card.root.locator(".asc-lane")).to_have_text(["Collectives"] * 3)
    card.press("Open rank 4")
    expect(opened(page)).to_contain_text("Run cluster[4] in a cell")
    lab.errors[:] = [error for error in lab.errors if not WIDGETS_WITHOUT_KERNEL.search(error)]


def test_the_report_has_the_timeline_and_the_cards_that_matter(offline_page, folder, tmp_path):
    page = offline_page
    page.goto(load_job(folder).export(tmp_path / "job.html", redact=True).as_uri())
    card = Card(page)
    click_column(card, 4)
    expect(opened(page).locator(".asc-heading")).to_contain_text("rank 4")
    assert Card(page, 1).pixels(palette.color_of("MatMul")).sum() > 1000
    field = page.get_by_label("Another rank")
    for rank, said in (("7", "Run cluster[7] in a notebook"), ("12", "Rank 12 was not loaded")):
        field.fill(rank)
        field.press("Enter")
        expect(opened(page)).to_contain_text(said)
    follows_the_wait_to_the_late_rank(card)
