"""The notebook that each release saved still draws, with nothing run again."""

import shutil

import nbformat
import pytest
from nbformat.sign import NotebookNotary
from playwright.sync_api import expect

from asc_notebook.views.core.view import MIME_TYPE, payload_of
from tests.release.content import KEPT
from tests.release.visit import visit_lab
from tests.support.card import Card, pixels_of


def check_profile(card):
    assert card.pixels("#fff").mean() < 0.95
    card.root.get_by_label("Search spans").fill("aten::addmm")
    expect(card.root.locator(".asc-counter")).to_have_text("4 found")
    card.tab("Operators")
    expect(card.root.locator(".asc-panel:visible")).to_contain_text("aten::addmm")
    card.tab("Lines")
    expect(card.root.locator("button.asc-line", has_text="loss.backward()")).to_be_visible()
    for tab in ("Memory", "Graph", "Flame graph"):
        card.tab(tab)
        assert not card.pixels("#fff").all()


def check_report(card, payload):
    for panel in payload["panels"]:
        assert panel["kind"] in ("table", "plot", "time")
        if panel["kind"] == "table":
            expect(card.root).to_contain_text(panel["rows"][0][0])
        elif panel["kind"] == "time":
            assert not card.pixels("#fff").all()
        else:
            card.root.locator(".asc-plot").scroll_into_view_if_needed()
            assert not pixels_of(card.root.locator(".asc-plot[data-drawn]"), "#fff").all()


@pytest.mark.parametrize(
    "file", sorted(KEPT.glob("*/cpu.ipynb")), ids=lambda file: file.parent.name
)
def test_every_saved_output_draws(file, tmp_path):
    notebook = nbformat.read(shutil.copy(file, tmp_path), 4)
    shown = [output.data for cell in notebook.cells for output in cell.outputs]
    payloads = [data[MIME_TYPE] for data in shown if MIME_TYPE in data]

    def look(lab):
        # An untrusted notebook shows only the pictures.
        NotebookNotary(data_dir=str(tmp_path / ".jupyter")).sign(notebook)
        lab.open(file.name)
        expect(lab.page.locator(".asc-card")).to_have_count(5)
        for index, payload in enumerate(payloads):
            card = Card(lab.page, index)
            expect(card.root).to_contain_text(payload["overview"]["verdict"])
            if payload["tabbed"]:
                check_profile(card)
            else:
                check_report(card, payload)

    visit_lab(tmp_path, look)


@pytest.mark.parametrize(
    "file", sorted(KEPT.glob("*/others/synthetic.ipynb")), ids=lambda file: file.parts[-3]
)
def test_every_tab_of_a_saved_job_kernel_and_prediction_draws(file, tmp_path):
    notebook = nbformat.read(shutil.copy(file, tmp_path), 4)
    payloads = [payload_of(cell.outputs[-1].data) for cell in notebook.cells]

    def look(lab):
        NotebookNotary(data_dir=str(tmp_path / ".jupyter")).sign(notebook)
        lab.open(file.name)
        expect(lab.page.locator(".asc-card")).to_have_count(len(payloads))
        for index, payload in enumerate(payloads):
            card = Card(lab.page, index)
            expect(card.root).to_contain_text(payload["overview"]["verdict"])
            for panel in payload["panels"]:
                if payload["tabbed"]:
                    card.tab(panel["title"])
                if panel["kind"] == "time":
                    assert not card.pixels("#fff").all()
                elif panel["kind"] == "table" and panel["rows"]:
                    expect(card.root).to_contain_text(panel["rows"][0][0])

    visit_lab(tmp_path, look)
