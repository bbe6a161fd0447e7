"""How a result's words and tables lie on the page."""

import pytest
from playwright.sync_api import expect

from asc_notebook.export.html.page import write_page
from asc_notebook.views.core.overview import Notice, ShownFinding
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import MIME_TYPE, report_bundle
from tests.support.captures import ALEXNET
from tests.support.card import show

COUNT_LINES = """node => {
  const range = document.createRange()
  range.selectNodeContents(node)
  return new Set([...range.getClientRects()].map(box => box.top)).size
}"""


@pytest.fixture
def opened(offline_page, tmp_path):
    def open_report(*content):
        with (tmp_path / "result.html").open("wb") as file:
            write_page(report_bundle(*content)[MIME_TYPE], "", file)
        offline_page.goto((tmp_path / "result.html").as_uri())
        return offline_page.locator(".asc-card")

    return open_report


def test_a_result_reads_from_warning_to_verdict_to_advice_to_tables(opened):
    notices = [Notice("info", "Remark"), Notice("warning", "Careful")]
    findings = [ShownFinding("Title", "", "", "Call `<b>item()</b>` less")]
    table = TextTable(["Name"], [["Row"]])
    card = opened("Heading", "It is slow. Here is why.", notices, [table], findings)
    expect(card).to_contain_text("Row")
    assert list(filter(None, card.inner_text().splitlines())) == [
        *("Careful", "Heading", "It is slow.", "Here is why.", "Remark"),
        *("Title", "Call <b>item()</b> less", "Name", "Row"),
    ]
    expect(card.locator("code")).to_have_text("<b>item()</b>")


def test_short_words_stay_whole_in_a_narrow_table(opened):
    row = ["a_long_name" * 8, "1,2,3;" * 12, "compute", "1 ms"]
    card = opened("", "", [], [TextTable(["Kernel", "Shapes", "Is", "Mean"], [row])])
    card.page.set_viewport_size({"width": 480, "height": 600})
    lines = [card.get_by_text(cell).evaluate(COUNT_LINES) for cell in row]
    assert [count > 1 for count in lines] == [True, True, False, False]


def test_a_tiny_share_stays_on_one_line_in_the_drill_down(lab, captures):
    card = show(lab, "shares", captures / ALEXNET)
    card.tab("Operators")
    assert card.drill.locator(".meters").get_by_text("<0.1%").evaluate(COUNT_LINES) == 1
