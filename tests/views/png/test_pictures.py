"""The plots that GitHub and an untrusted notebook show."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from PIL import ImageColor, ImageDraw

import asc_notebook as an
from asc_notebook.views.core import figures, palette
from asc_notebook.views.core.view import MIME_TYPE, View
from asc_notebook.views.png import drawing
from tests.support.synthetic.profiles import three_launches


class Written(NamedTuple):
    text: str
    left: float
    right: float


@pytest.fixture
def written(monkeypatch):
    """Every line of text that Pillow is given, in order."""
    lines, draw_text = [], ImageDraw.ImageDraw.text

    def record(draw, at, text, ink, font, **options):
        if text:
            lines.append(Written(text, at[0], at[0] + font.getlength(text)))
        draw_text(draw, at, text, ink, font, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", record)
    return lines


def texts(written):
    return [line.text for line in written]


@pytest.mark.parametrize(
    ("unit", "top", "labels"),
    [
        ("bytes", 30_000_000, ["0 MiB", "8 MiB", "16 MiB", "24 MiB"]),
        ("ns", 1_700_000, ["0 ms", "0.5 ms", "1 ms", "1.5 ms"]),
        ("count", 17_000, ["0", "5,000", "10,000", "15,000"]),
    ],
)
def test_ticks_are_round_in_their_unit(written, unit, top, labels):
    plot = figures.new_figure(200, y_unit=unit, y_range=(0, top))
    plot.xaxis.visible = False
    View("", "", lambda: plot)._picture()
    assert texts(written) == labels
    assert plot.yaxis[0].ticker.base == (2 if unit == "bytes" else 10)


def test_an_alignment_is_not_a_column_and_numpy_numbers_are_numbers(written):
    def build():
        plot = figures.new_figure(x_range=(np.float64(0), np.float32(2)), tags=[np.float64(1)])
        plot.axis.visible = False
        source = {"x": [1], "y": [0], "text": ["Label"], "left": [0], "right": [0]}
        for side in ("left", "right"):
            plot.text(source=source, text_align=side)
        return plot

    bundle = View("", "", build)._repr_mimebundle_()
    assert bundle[MIME_TYPE]["panels"][0]["kind"] == "plot"
    assert [written[0].left, written[1].right] == pytest.approx([drawing.WIDTH / 2] * 2, abs=1)


def test_the_timeline_has_its_lanes_and_bars_in_place(written, tmp_path):
    image = np.array(an.load(three_launches(tmp_path)).timeline()._picture())
    assert {"Python", "Thread 1", "Ascend Hardware", "Stream 2", "MatMul"} <= set(texts(written))
    is_product = (image == ImageColor.getrgb(palette.color_of("MatMul"))).all(axis=2)
    lowest_row = is_product[np.flatnonzero(is_product.any(axis=1))[-1]]
    zero, tick = (line.left for line in written[:2])
    # The two products run for 300 µs, and the second ends at 700 µs.
    px_per_us = (tick - zero) / float(written[1].text.split()[0]) / 1000
    assert lowest_row.sum() == pytest.approx(300 * px_per_us, abs=5)
    assert np.flatnonzero(lowest_row)[-1] == pytest.approx(zero + 700 * px_per_us, abs=9)


@pytest.mark.parametrize("name", ["timeline", "utilization", "flamegraph", "graph_view"])
def test_a_view_on_its_own_says_what_it_measured(written, tmp_path, name):
    bundle = getattr(an.load(three_launches(tmp_path)), name)()._repr_mimebundle_()
    heading = bundle[MIME_TYPE]["overview"]["heading"]
    assert heading.startswith("NPU")
    assert bundle["text/plain"].splitlines()[0] == heading
    assert heading in bundle["text/html"]
    assert "Click" not in " ".join(texts(written))


@pytest.fixture
def without_fonts(monkeypatch):
    monkeypatch.setattr(drawing, "_font_file", lambda is_bold: None)
    for name in ("_font", "_has_glyph", "text_width"):
        monkeypatch.setattr(drawing, name, getattr(drawing, name).__wrapped__)


@pytest.mark.parametrize(
    ("title", "drawn"),
    [
        ("2× in 5 µs", "2x in 5 us"),
        ("通信未掩盖", "Exposed communication"),
        ("rank 3 · 通信未掩盖", "Rank 3 · Exposed communication"),
        ("张三", r"\u5f20\u4e09"),
        ("fast 🚀", r"fast \U0001f680"),
    ],
)
def test_a_machine_without_fonts_draws_no_empty_boxes(written, without_fonts, title, drawn):
    View("", "", lambda: figures.new_figure(title=title))._picture()
    assert texts(written)[-1].lower() == drawn.lower()


def test_a_chinese_reader_is_told_why_a_picture_is_in_english(without_fonts, monkeypatch):
    view = View("", "", figures.new_figure)
    assert view._still().note == ""
    monkeypatch.setattr(drawing, "LANGUAGE", "zh")
    assert "no Chinese font" in view._still().note


@pytest.mark.slow
def test_a_card_does_not_wait_for_bokeh_to_be_imported(tmp_path):
    code = (
        "import sys, asc_notebook as an\n"
        "bundle = an.load(sys.argv[1])._repr_mimebundle_()\n"
        "print('<img' in bundle['text/html'], 'bokeh' in sys.modules)"
    )
    command = [sys.executable, "-c", code, three_launches(tmp_path)]
    assert subprocess.check_output(command, text=True).split() == ["True", "False"]
