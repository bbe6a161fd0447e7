"""Tables and notices as plain text and as Markdown."""

import pandas as pd

from asc_notebook.views.core.overview import notices
from asc_notebook.views.core.plain_text import markdown, table_text
from asc_notebook.views.core.text_table import TextTable
from tests.support.synthetic.profiles import profile_of

TABLE = TextTable(["Name", "Time"], [["1e5", "0010"], ["  前向", "1.50"], ["a|*b*", "n/a"]])


def test_text_keeps_names_and_indents_and_lines_up_wide_characters():
    assert table_text(TABLE).splitlines() == [
        "Name    Time",
        "1e5     0010",
        "  前向  1.50",
        "a|*b*    n/a",
    ]


def test_markdown_escapes_names_and_sets_figures_to_the_right():
    *_, head, rule, first, _, last = markdown("Heading", ["Slower."], [], [TABLE]).splitlines()
    assert [line.replace(" ", "") for line in (head, first, last)] == [
        "|Name|Time|",
        "|1e5|0010|",
        r"|a\|\*b\*|n/a|",
    ]
    assert (rule[:3], rule[-3:]) == ("|:-", "-:|")


def test_a_table_without_rows_is_only_its_note():
    table = TextTable(["Name", "Time"], [], "Nothing ran.")
    assert table_text(table) == "Nothing ran."
    assert "|" not in markdown("Heading", ["Slower."], [], [table])


def test_a_notice_names_its_file_once_in_any_language():
    messages = ["a.csv 已损坏。", "缺少一列。", "没有内核。"]
    problems = {"severity": "warning", "file": ["a.csv", "a.csv", pd.NA], "message": messages}
    shown = [notice.text for notice in notices(profile_of(problems=problems)._data)]
    assert shown == ["a.csv 已损坏。", "a.csv: 缺少一列。", "没有内核。"]


def test_a_table_pads_its_last_row_and_drops_the_columns_without_a_value():
    table = TextTable.of({"Name": "ab", "Size": [1, None], "Kind": [None, ""], "Line": "xy"})
    shown = table.without_blank_columns().folded(2, 1202, ["9"])
    assert shown.columns == ["Name", "Size", "Line"]
    assert shown.rows == [["a", "1", "x"], ["b", "", "y"], ["(1,200 more)", "9", ""]]
