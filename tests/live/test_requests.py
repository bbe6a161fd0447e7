import gc
import weakref

import ipywidgets
import pytest

import asc_notebook as an
from asc_notebook.live import registry
from asc_notebook.views.core.view import MIME_TYPE
from tests.support.captures import ALEXNET, RESNET
from tests.support.link import Browser
from tests.support.synthetic.profiles import crowded, three_launches

US = 1000


def test_the_card_names_the_link_that_the_kernel_answers():
    profile = crowded(9)
    timeline, operators, *_ = profile._repr_mimebundle_()[MIME_TYPE]["panels"]
    assert timeline["link"] == operators["link"] == profile._indexes().link
    assert registry.find(timeline["link"]).data is profile._data


def test_a_window_gains_detail_until_each_kernel_stands_alone():
    browser = Browser(crowded(300_000))
    whole = browser.bars(0, 30_000_000, [0])
    assert whole["count"].sum() == 300_000
    assert len(whole["count"]) <= 1600
    close = browser.bars(19_999_995, 20_000_095, [0])
    assert (close["name"].tolist(), close["left"].tolist()) == (["Needle"], [20_000_000])
    assert browser.ask("search", text="NEEDLE") == {"count": 1}
    marked = browser.bars(0, 30_000_000, [0])
    (bar,) = marked["marked"].nonzero()[0]
    assert marked["left"][bar] <= 20_000_000 < marked["left"][bar] + marked["width"][bar]


def test_a_stretch_counts_only_what_lies_inside_it(tmp_path):
    report = Browser(an.load(three_launches(tmp_path))).ask("stretch", start=250 * US, end=450 * US)
    kernels, operators = (
        [(r["name"], r["time"]) for r in ranking["rows"]] for ranking in report["rankings"]
    )
    assert kernels == [("MatMul", "50.0 µs")]
    outside = ("Time outside operators", "150 µs")
    assert operators == [outside, ("aclnnLaunch", "30.0 µs"), ("aten::mm", "20.0 µs")]
    assert report["facts"] == ["Compute 25%"]


def test_an_operator_leads_to_the_tasks_of_its_children_and_each_leads_back(real):
    browser = Browser(real(ALEXNET))
    browser.ask("search", text="aten::conv2d")
    total_ns = 0
    for index in range(5):
        report = browser.ask("span", span=browser.ask("match", index=index, after=0)["span"])
        for task in report["launched"]:
            total_ns += task["right"] - task["left"]
            launcher = browser.ask("span", span=task["span"])["launcher"]
            assert report["spot"]["left"] <= launcher["left"] < report["spot"]["right"]
    # operator_details.csv
    assert total_ns / 1000 == pytest.approx(1116.44, abs=0.01)


@pytest.mark.parametrize("name", [ALEXNET, RESNET, "msprof-2023", "qwen3-4rank-csv"])
def test_spans_of_every_lane_have_details_and_a_place_in_the_drill_down(captures, name):
    profile = an.load(captures / name, **({"rank": 0} if "qwen" in name else {}))
    browser, lanes = Browser(profile), profile._indexes().lanes
    for span in lanes.row_bounds[[lane.first_row for lane in lanes.lanes]].tolist():
        report = browser.ask("span", span=span)
        assert report["details"]["facts"], report
        if report["is_call"]:
            assert browser.ask("focus", on="span", span=span) == {}
            assert profile.explore().selection.name.item() == report["details"]["title"]
            assert browser.ask("selection")["span"] == span


def test_a_line_selects_its_kernels_and_the_timeline_hears_of_changes(captures):
    profile = an.load(captures / ALEXNET)
    browser = Browser(profile)
    browser.ask("focus", on="line", file="/home/developer/imagenet_script/main.py", line=354)
    assert len(profile.explore().selection) == browser.ask("selection")["count"] == 134
    drill = browser.drilldown()
    drill._scope.click()
    browser.close()
    assert drill.comm is None
    assert browser.events == ["changed"]


def test_a_failure_is_answered(tmp_path):
    assert "IndexError" in Browser(an.load(three_launches(tmp_path))).ask("span", span=99)["error"]


def test_old_profiles_and_their_widgets_are_let_go_unless_a_variable_holds_them():
    def shown_and_explored():
        browser = Browser(profile := crowded(9))
        browser.ask("drilldown")
        return browser, weakref.ref(profile._data)

    held = crowded(9)
    of_held, (first, data) = Browser(held), shown_and_explored()
    for _ in range(registry.RECENT_PROFILES):
        shown_and_explored()
    widgets = len(ipywidgets.widgets.widget._instances)
    for _ in range(3):
        shown_and_explored()
    gc.collect()
    assert len(ipywidgets.widgets.widget._instances) == widgets
    assert data() is None
    assert first.events == ["closed"]
    assert first.ask("search", text="Needle")["gone"]
    assert of_held.ask("search", text="Needle") == {"count": 1}
