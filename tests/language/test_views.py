"""Wide characters keep text in its room, and rows keep their English names in data."""

import json
import os
import subprocess
import sys

import pytest

from asc_notebook.common.typography import cut, cut_within, width_of, wrapped
from asc_notebook.export.flame_svg import _LETTER, _fitted
from asc_notebook.views.core.plain_text import table_text
from asc_notebook.views.core.text_table import TextTable
from tests.support.requirements import ROOT

MIXED = "模块 encoder 的前向（aten::mm），耗时 1.20 ms。" * 8


def test_a_table_with_wide_characters_stays_aligned():
    rows = [["矩阵乘", "1.20 ms"], ["aten::add", "10.0 µs"], ["很长的名字" * 30, "3 ns"]]
    lines = table_text(TextTable(["算子", "耗时"], rows)).splitlines()

    (width,) = set(map(width_of, lines))
    assert width <= 72 + 2 + 7


def test_a_long_line_of_code_keeps_its_remark():
    row = f"train.py:7  {'x = 1  # 注释' * 20}（新增）"

    assert table_text(TextTable(["代码行"], [[row]])).endswith("…（新增）")


@pytest.mark.parametrize("shorten", [cut, cut_within])
@pytest.mark.parametrize("room", range(4, 30))
def test_a_cut_fills_its_room_and_no_more(shorten, room):
    assert room - 1 <= width_of(shorten(MIXED, room)) <= room


@pytest.mark.parametrize("room", range(20, 60, 3))
def test_chinese_wraps_by_columns_and_keeps_words_and_marks_together(room):
    lines = wrapped(MIXED, room, "", "  ")

    assert max(map(width_of, lines)) <= room
    assert "".join(lines).replace(" ", "") == MIXED.replace(" ", "")
    assert sum(line.count("（aten::mm），") for line in lines) == 8
    assert not any(line.strip().startswith("。") for line in lines)


@pytest.mark.parametrize("letters", [3, 4, 11, 40])
def test_a_flame_label_fits_its_frame(letters):
    width = width_of(_fitted(MIXED, (letters + 0.5) * _LETTER))

    assert width in ((letters - 1, letters) if letters > 3 else (0,))


ROWS = """
import json
from asc_notebook.tables.remedies import unattributed_label
from asc_notebook.views.core.overview import row_name

names = [unattributed_label("modules", {"live": False}), "(remainder)", "aten::mm"]
print(json.dumps({name: row_name("op", {"name": name}) for name in names}))
"""


def test_a_special_row_is_english_in_data_and_chinese_on_display():
    chinese = os.environ | {"ASC_NOTEBOOK_LANG": "zh"}
    output = subprocess.check_output([sys.executable, "-c", ROWS], cwd=ROOT, env=chinese)

    assert json.loads(output) == {
        "(unattributed: record with with_stack=True and with_modules=True)": (
            "（未归属：采集时加上 with_stack=True 和 with_modules=True）"
        ),
        "(remainder)": "（余项）",
        "aten::mm": "aten::mm",
    }
