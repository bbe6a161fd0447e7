import json
import re

from playwright.sync_api import expect

from asc_notebook.views.core.view import MIME_TYPE
from tests.support.card import Card, show
from tests.support.lab import LabPage, running_lab
from tests.support.requirements import ROOT
from tests.support.synthetic.profiles import three_launches

US = 1000


def test_a_chinese_server_keeps_an_english_output_english(browser, tmp_path, monkeypatch):
    monkeypatch.setenv("ASC_NOTEBOOK_LANG", "zh")
    saved = json.loads((ROOT / "tests" / "browser" / "payload_1.json").read_text())
    capture, folder = three_launches(tmp_path), tmp_path / "lab"
    cell = f"display({{{MIME_TYPE!r}: {saved!r}}}, raw=True)"
    with running_lab(folder) as server, browser.new_page() as page:
        lab = LabPage(page, folder, *server)
        chinese, english = show(lab, "both", capture, cell, ""), Card(page, 1)
        lab.run_cell(1)
        expect(chinese.root).to_have_attribute("lang", "zh-CN")
        expect(english.root).to_have_attribute("lang", "en")
        expect(chinese.root.locator(".asc-verdict > b")).to_have_text(re.compile("^[^。]+。$"))

        # Each draws more after the other has.
        for card, zoom in ((chinese, "缩放至此"), (english, "Zoom to it")):
            card.click("Stream 2", 600 * US)
            expect(card.inspector).to_contain_text(zoom)
        for card, tab, hint in (
            (chinese, "火焰图", "点击栈帧"),
            (english, "Flame", "Click a frame"),
        ):
            card.tab(tab)
            expect(card.root.locator(".asc-panel-flame")).to_contain_text(hint)

        lab.select_cell(2)
        page.locator(".jp-NotebookPanel-toolbar").get_by_title("分析此单元格的性能").first.click()
        expect(page.get_by_text("内容为空")).to_be_visible()
        label = page.evaluate("window.jupyterapp.commands.label('asc-notebook:open-capture')")
        assert label == "在 notebook 中打开"
        assert not [*lab.outside_requests, *lab.errors]
