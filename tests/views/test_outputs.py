import base64
import io
import secrets
from dataclasses import replace

import nbformat
import numpy as np
import pandas as pd
import pytest
from bokeh.embed import file_html
from bokeh.transform import linear_cmap
from PIL import Image

import asc_notebook as an
from asc_notebook.tables import schema
from asc_notebook.views.core import figures
from asc_notebook.views.core.overview import Notice, TextTable
from asc_notebook.views.core.report import report_bundle
from asc_notebook.views.core.view import MIME_TYPE, View
from asc_notebook.views.profile import card
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, FORWARD, RESNET
from tests.support.synthetic.profiles import crowded, profile_of

pytestmark = pytest.mark.filterwarnings("error:.* could not be made")
VIEWS = ("timeline", "memory_curve", "utilization", "flamegraph", "graph_view")
CAPTURES = [
    ALEXNET,
    ALEXNET_LEVEL0,
    FORWARD,
    RESNET,
    "cuda-2023-alexnet",
    "msprof-2023",
    "msprof-cann852",
]


def saved_bytes(bundle):
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", bundle)])
    return len(nbformat.writes(nbformat.v4.new_notebook(cells=[cell]), allow_nan=False).encode())


def picture(bundle):
    return np.array(
        Image.open(io.BytesIO(base64.b64decode(bundle["image/png"]))).convert("RGB"), int
    )


def shows_everything(profile):
    """Each view has a figure or says why not, and each output has its three forms."""
    views = [getattr(profile, name)() for name in VIEWS]
    for shown in (profile, *views):
        bundle = shown._repr_mimebundle_()
        assert set(bundle) == {MIME_TYPE, "image/png", "text/plain"}
        assert saved_bytes(bundle) <= 500_000
        assert picture(bundle).min() < 200
    for view in views:
        assert view.note
        assert "<script" in file_html(view.figure, "cdn")
    assert isinstance(profile.explore().selection, pd.DataFrame)


@pytest.mark.parametrize("name", CAPTURES)
def test_every_view_of_a_real_capture(real, name):
    shows_everything(real(name))


def test_parts_of_a_profile(real):
    shows_everything(real(ALEXNET).select(start_ns=730_000_000, end_ns=731_000_000))
    shows_everything(real(ALEXNET).select(start_ns=0, end_ns=1))


@pytest.mark.parametrize("column", ["start_ns", "duration_ns"])
@pytest.mark.parametrize("every", [1, 3])
def test_lost_times(real, column, every):
    data = real(ALEXNET)._data
    lost = {
        table.name: table.conform(
            frame.assign(**{column: frame[column].astype("Int64").mask(frame.index % every == 0)})
        )
        for table, frame in ((schema.OPS, data.ops), (schema.KERNELS, data.kernels))
    }
    shows_everything(an.Profile(replace(data, events=schema.EVENTS.empty(), **lost)))


def test_the_size_holds_with_endless_names_streams_and_problems():
    names = [secrets.token_hex(400) for _ in range(1500)]
    data = crowded(20_000, names=names, streams=900)._data
    problems = pd.DataFrame({"severity": "warning", "message": names})
    ops = {"name": names, "start_ns": np.arange(1500) * 50, "duration_ns": 40, "self_ns": 40}
    ops = profile_of(ops=ops | {"file": names, "line": 1, "module": names}).ops
    shows_everything(an.Profile(replace(data, problems=schema.PROBLEMS.conform(problems), ops=ops)))


def test_a_tab_that_fails_says_so_and_spares_the_others(real, monkeypatch):
    monkeypatch.setitem(card.TABS, "flame", ("Flame graph", lambda indexes: 1 / 0))
    with pytest.warns(RuntimeWarning, match="Flame graph could not be made"):
        panels = real(ALEXNET)._repr_mimebundle_()[MIME_TYPE]["panels"]
    assert [panel["title"] for panel in panels if panel["kind"] == "note"] == ["Flame graph"]
    assert "ZeroDivisionError" in panels[-1]["note"]


def test_a_report_has_its_parts_in_all_three_forms():
    def heat_map():
        plot = figures.new_figure(x_range=["a", "b"], y_range=["rank 0"])
        source = {"x": ["a", "b"], "y": ["rank 0"] * 2, "value": [0, 1]}
        fill = linear_cmap("value", ["#0000ff", "#ff0000"], 0, 1)
        plot.rect("x", "y", 1, 1, source=source, fill_color=fill)
        return plot

    table = TextTable(
        ["Name", "Time", "Where"],
        [["a", "10 ms", "here"], ["bb", "2 ms", "and there"]],
        title="Steps",
    )
    bundle = report_bundle(
        "Heading",
        "Slower.",
        [Notice("warning", "Few steps")],
        [table, View("Map", "Two cells", heat_map)],
    )
    assert bundle["text/plain"].splitlines() == [
        *("Warning: Few steps", "Heading", "Slower.", "", "Steps"),
        *(
            "Name   Time  Where",
            "a     10 ms  here",
            "bb     2 ms  and there",
            "",
            "Map: Two cells",
        ),
    ]
    assert [panel["kind"] for panel in bundle[MIME_TYPE]["panels"]] == ["table", "plot"]
    left, right = picture(bundle)[-100, [250, 700]]
    assert (left.argmax(), right.argmax()) == (2, 0)
