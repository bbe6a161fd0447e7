"""An output's HTML: the still copy, and the card that lies packed beside it."""

from xml.etree import ElementTree

import numpy as np
import pytest

from asc_notebook.views.core import columns
from asc_notebook.views.core.overview import Notice, ShownFinding
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import MIME_TYPE, bundle, payload_of, report_bundle
from asc_notebook.views.html.embedding import without_card
from tests.support.synthetic.awkward_names import NAMES


def still_of(output):
    return ElementTree.fromstring(without_card(output["text/html"]))


def texts(node):
    return [text.strip() for text in node.itertext() if text.strip()]


def test_warnings_precede_the_verdict_and_remarks_and_advice_follow():
    notices = [Notice("info", "Remark"), Notice("warning", "Careful")]
    findings = [ShownFinding("Title", "1 ms", "Evidence", "Call `item()` less")]
    output = report_bundle("Heading", "It is slow. Here is why.", notices, findings=findings)
    assert texts(still_of(output)) == [
        *("Warning:", "Careful", "Heading", "It is slow.", "Here is why.", "Remark"),
        *("Title (1 ms)", "Evidence", "Call", "item()", "less"),
    ]
    assert output["text/plain"].splitlines() == [
        *("Warning: Careful", "Heading", "It is slow. Here is why.", "Info: Remark", ""),
        *("Title (1 ms)", "Evidence", "Call `item()` less"),
    ]


def test_a_table_is_a_real_one_and_its_names_stay_text():
    names = [*filter(str.isprintable, NAMES), ' data-asc-payload="x"']
    output = report_bundle("", parts=[TextTable.of({"Name": names, "Time": ["1 ms"] * len(names)})])
    rows = [[cell.text for cell in row] for row in still_of(output).iter("tr")]
    assert rows == [["Name", "Time"], *([name, "1 ms"] for name in names)]
    assert payload_of(output)["panels"][0]["rows"] == rows[1:]


def test_a_result_without_plots_does_not_carry_bokeh():
    assert len(report_bundle("", parts=[TextTable(["Name"], [["a"]])])["text/html"]) < 60_000


@pytest.mark.parametrize(
    ("kilobytes", "inside", "outside"), [(100, 1, 1), (330, 1, 0.02), (700, 0.5, 0.02)]
)
def test_the_html_keeps_the_most_detail_that_fits(kilobytes, inside, outside):
    def describe(detail):
        noise = np.random.default_rng(0).bytes(int(kilobytes * 750 * detail))
        return {"panels": [{"kind": "time", "detail": detail, "data": columns.packed(noise)}]}

    output = bundle(describe, "", "")
    assert payload_of(output)["panels"][0]["detail"] == inside
    assert output[MIME_TYPE]["panels"][0]["detail"] == outside


def test_a_payload_that_never_fits_leaves_the_still_copy():
    noise = columns.packed(np.random.default_rng(0).bytes(1_000_000))
    output = bundle(lambda _: {"panels": [{"kind": "time", "data": noise}]}, "<p>Still</p>", "Text")
    assert output == {"text/html": "<p>Still</p>", "text/plain": "Text"}
