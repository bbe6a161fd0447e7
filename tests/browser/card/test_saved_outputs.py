import json
import re

import nbformat
from playwright.sync_api import expect

from asc_notebook.views.core import palette
from asc_notebook.views.core.view import MIME_TYPE
from tests.support.card import Card, show
from tests.support.requirements import ROOT
from tests.support.synthetic.profiles import crowded, three_launches

US = 1000
WIDGETS_WITHOUT_KERNEL = re.compile(r"\(reading 'kernel'\)\s+at .*/@jupyter-widgets/")
RESTART = (
    "async () => { await window.jupyterapp.shell.currentWidget.sessionContext.restartKernel() }"
)


def works(card, source):
    """It draws, zooms, and says which operator launched the second product."""
    assert card.pixels(palette.color_of("MatMul")).sum() > 2000
    card.wheel("Stream 2", 600 * US, -200)
    card.drawn(source)
    card.click("Stream 2", 600 * US)
    expect(card.inspector).to_contain_text("aclnnLaunch")
    expect(card.inspector).to_contain_text("Duration200 µs")
    label = card.root.locator(".asc-status:visible", has_text="Saved snapshot")
    expect(label).to_have_count(int(source == "snapshot"))


def test_a_card_outlives_reloads_other_cells_and_its_kernel(lab, tmp_path):
    capture = three_launches(tmp_path)
    show(lab, "lasting", capture, "prof.select(start_ns=0)", own_kernel=True).drawn()
    lab.run_cell(1)
    lab.select_cell(0)
    lab.command("notebook:delete-cell")
    expect(lab.page.locator(".asc-card")).to_have_count(1)
    card = Card(lab.page)
    works(card, "kernel")
    card.tab("Operators")
    card.rows().first.wait_for()

    lab.command("docmanager:save")
    lab.open("lasting.ipynb")
    works(card, "kernel")
    card.tab("Operators")
    card.rows().first.wait_for()

    lab.page.evaluate(RESTART)
    expect(card.root.locator(".asc-table td").first).to_have_text("MatMul")
    card.tab("Timeline")
    works(card, "snapshot")
    lab.command("docmanager:save")
    lab.open("lasting.ipynb")
    works(card, "snapshot")

    lab.shut_down_kernels()
    lab.open("lasting.ipynb", with_kernel=False)
    works(card, "snapshot")
    card.root.get_by_label("Search spans").fill("relu")
    expect(card.root.locator(".asc-counter")).to_have_text("2 found")
    for tab in ("Utilization", "Graph", "Flame graph"):
        card.tab(tab)
        assert not card.pixels("#fff").all()

    # jupyterlab_widgets throws this in any notebook that opens without a kernel.
    lab.errors[:] = [text for text in lab.errors if not WIDGETS_WITHOUT_KERNEL.search(text)]


def test_twenty_large_profiles_save_and_reopen(lab, tmp_path):
    file = crowded(100_000, streams=8).save(tmp_path / "large.npuprof")
    load = f"import asc_notebook as an\nprof = an.load({str(file)!r})"
    lab.new_notebook("twenty.ipynb", load, *(f"prof.select(start_ns={n})" for n in range(20)))
    lab.command("notebook:run-all-cells")
    expect(lab.page.locator(".asc-card")).to_have_count(20)
    lab.command("docmanager:save")
    cells = nbformat.read(lab.folder / "twenty.ipynb", 4).cells[1:]
    sizes = [len(nbformat.writes(nbformat.v4.new_notebook(cells=[cell]))) for cell in cells]
    assert sum(sizes) < 15_000_000
    assert all(MIME_TYPE in cell.outputs[0].data for cell in cells)

    lab.open("twenty.ipynb")
    for index in range(20):
        assert Card(lab.page, index).pixels("#fff").mean() < 0.8
    # The kernel has long since dropped the first one's indexes, and makes them again.
    first = Card(lab.page)
    first.wheel("Stream 0", 5000 * US, -500)
    first.drawn("kernel")


def test_an_output_of_the_first_payload_version_still_draws(lab):
    """The file is never made anew: it stands for the notebooks that users have saved."""
    saved = json.loads((ROOT / "tests" / "browser" / "payload_1.json").read_text())
    newer = {"version": saved["version"] + 1}
    shown = (f"display({{{MIME_TYPE!r}: {payload!r}}}, raw=True)" for payload in (saved, newer))
    lab.new_notebook("old.ipynb", "\n".join(shown))
    lab.run_cell(0)
    card = Card(lab.page)
    works(card, "snapshot")
    card.tab("Lines")
    expect(card.root.locator("button.asc-line").first).to_contain_text("y = a @ b")
    for tab in ("Memory", "Utilization", "Graph", "Flame graph"):
        card.tab(tab)
        assert not card.pixels("#fff").all()
    expect(Card(lab.page, 1).root).to_contain_text("Upgrade the package")
