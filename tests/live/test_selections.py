"""Whose selection is whose, and how long it lasts."""

import gc
import weakref
from datetime import datetime, timedelta

import ipywidgets
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import asc_notebook as an
from asc_notebook.live import registry
from tests.support.link import Browser
from tests.support.synthetic.profiles import HOSTILE, crowded, three_launches


def choose(browser, name):
    browser.ask("focus", on="name", name=name, on_host=False)


def test_each_card_has_its_own_selection_and_explore_follows_the_last(tmp_path):
    profile = an.load(three_launches(tmp_path))
    first, second, held = Browser(profile), Browser(profile), profile.explore()
    choose(first, "MatMul")
    assert second.ask("selection")["count"] == 0
    assert held.selection.name.tolist() == ["MatMul"] * 2
    second.drilldown()._rows[1].children[0].click()
    assert held.selection.name.tolist() == ["Relu"]
    held._crumbs[0].click()
    assert len(profile.explore().selection) == 3
    assert [card.ask("selection")["count"] for card in (first, second)] == [2, 1]
    assert (first.events, second.events) == ([], ["changed"])


def test_a_selection_lasts_as_long_as_its_profile_and_does_not_keep_it():
    profile, dropped = crowded(9), crowded(9)
    card, data = Browser(profile), weakref.ref(dropped._data)
    choose(card, "Needle")
    Browser(dropped).ask("focus", on="frame", on_host=False, frame=0)
    del dropped
    for _ in range(6):
        Browser(crowded(9)).drilldown()
    gc.collect()
    assert data() is None
    assert card.events == ["closed"]
    assert profile.explore().selection.name.tolist() == ["Needle"]
    assert card.drilldown().selection.name.tolist() == ["Needle"]


def test_pages_that_were_closed_without_a_word_leave_a_bounded_number_of_widgets():
    profile, counts = crowded(9), []
    for _ in range(registry.RECENT_CARDS + 2):
        Browser(profile).drilldown()
        counts.append(len(ipywidgets.widgets.widget._instances))
    assert counts[-3] == counts[-1]


def test_the_browsers_clock_tells_a_double_click_from_two_clicks(tmp_path):
    drill = an.load(three_launches(tmp_path)).explore()
    click = {"content": {"data": {"method": "custom", "content": {"event": "click"}}}}
    levels = []
    for ms in (0, 200, 900):
        sent = datetime.fromisoformat("2026-01-01T00:00+00:00") + timedelta(milliseconds=ms)
        drill._rows[0].children[0].comm.handle_msg(
            click | {"header": {"date": sent}, "buffers": []}
        )
        levels.append(drill.state.level)
    assert levels == ["shape", "shape", "call"]


def test_the_still_copy_has_the_figures_and_keeps_names_as_text(tmp_path):
    InteractiveShell.instance()
    try:
        with capture_output() as captured:
            an.load(three_launches(tmp_path, last_name=HOSTILE)).explore()._ipython_display_()
    finally:
        InteractiveShell.clear_instance()
    widget, copy = (output.data for output in captured.outputs)
    assert "application/vnd.jupyter.widget-view+json" in widget
    assert "MatMul 2 300 µs 150 µs 200 µs 86%" in " ".join(copy["text/plain"].split())
    assert "&lt;img src=x" in copy["text/html"]
    assert "<img" not in copy["text/html"]
