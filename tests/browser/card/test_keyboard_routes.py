"""Whatever a click does to a tab, a step, a frame, a node or a line, a key does too."""

import re

import pytest
from playwright.sync_api import expect

import asc_notebook as an
from tests.support.card import Card, show
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.profiles import three_launches
from tests.support.synthetic.writers.ascend import torch_npu_text


@pytest.fixture
def report(offline_page, tmp_path):
    def opened(capture):
        offline_page.goto(an.load(capture).export(tmp_path / "report.html").as_uri())
        card = Card(offline_page)
        card.drawn()
        return card

    return opened


def tab_to(card, role, name):
    """Press Tab until the focus is there."""
    target = card.root.get_by_role(role, name=name)
    expect(target).to_be_visible()
    for _ in range(30):
        card.page.keyboard.press("Tab")
        if target.evaluate("node => node.matches(':focus')"):
            return target
    pytest.fail(f"Tab does not reach {name}.")


def goes(card, holder, *route):
    """Each key of the route leads to an item whose name starts so, and which has a ring."""
    ring = holder.get_by_role("option").or_(holder.get_by_role("treeitem"))
    for key, name in route:
        card.page.keyboard.press(key)
        expect(ring).to_have_accessible_name(re.compile(f"^{re.escape(name)}"))
        expect(holder).to_have_attribute("aria-activedescendant", ring.get_attribute("id"))
        expect(ring).to_have_css("opacity", "1")
        expect(ring).to_be_in_viewport(ratio=0.9)
    return ring


def test_arrows_move_among_the_tabs(report, tmp_path):
    card = report(three_launches(tmp_path))
    tabs, keyboard = card.root.get_by_role("tab"), card.page.keyboard
    tab_to(card, "tab", "Timeline")
    for key, at in (("ArrowRight", 1), ("End", -1), ("ArrowRight", 0), ("ArrowLeft", -1)):
        keyboard.press(key)
        expect(tabs.nth(at)).to_be_focused()
        expect(tabs.nth(at)).to_have_css("outline-style", "solid")
        expect(card.root.get_by_role("tabpanel")).to_have_accessible_name(tabs.nth(at).inner_text())
    keyboard.press("Home")
    keyboard.press("Tab")
    expect(card.root.get_by_role("button", name="Zoom out")).to_be_focused()


def test_arrows_and_enter_select_a_step(report, tmp_path):
    card = report(torch_npu_text(tmp_path, paper_job()))
    steps = tab_to(card, "listbox", "Steps")
    ring = goes(card, steps, ("Home", "Step 7 · 1.00 ms"), ("ArrowRight", "Step 8"))
    second = card.root.locator(".asc-step").last.bounding_box()
    assert ring.bounding_box() == pytest.approx(second, abs=1.5)
    card.page.keyboard.press("Enter")
    expect(card.inspector).to_contain_text("Step 8 · 1.00 ms")
    expect(ring).to_have_attribute("aria-selected", "true")

    # A step that is out of view is brought into it.
    card.page.keyboard.type("wwwwwddddddddd")
    assert card.window()[0] > 1_000_000
    goes(card, steps, ("ArrowLeft", "Step 7"))
    assert card.window()[0] < 100_000


def test_arrows_and_enter_zoom_the_flame_graph(report, tmp_path):
    card = report(three_launches(tmp_path))
    card.tab("Flame graph")
    card.drawn()
    frames = tab_to(card, "tree", "Frames of the flame graph")
    ring = goes(
        card,
        frames,
        ("ArrowUp", "All device time, 350 µs"),
        ("ArrowDown", "forward, 350 µs"),
        ("ArrowDown", "aten::mm, 300 µs"),
        ("ArrowRight", "aten::relu, 50.0 µs"),
        ("ArrowDown", "aclnnLaunch, 50.0 µs"),
        ("ArrowDown", "Relu, 50.0 µs"),
    )
    whole = card.scene.bounding_box()["width"]
    assert ring.bounding_box()["width"] == pytest.approx(whole / 7, abs=1)
    expect(card.root.locator(".asc-tooltip:visible b")).to_have_text("Relu")
    card.page.keyboard.press("Enter")
    card.drawn()
    assert ring.bounding_box()["width"] == pytest.approx(whole, abs=1)
    expect(card.root.locator(".asc-summary > b:visible")).to_have_text("Relu")
    goes(card, frames, ("Escape", "All device time"))


def test_arrows_and_enter_open_a_graph_node(lab, tmp_path):
    card = show(lab, "graph-keys", torch_npu_text(tmp_path, paper_job()))
    card.tab("Graph")
    card.drawn()
    nodes = tab_to(card, "tree", "Nodes of the graph")
    ring = goes(card, nodes, ("ArrowDown", "ReLU_0, 100 µs"), ("ArrowUp", "Linear_0, 1.00 ms"))
    expect(ring).to_have_attribute("aria-expanded", "false")
    lab.page.keyboard.press("Enter")
    expect(ring).to_have_attribute("aria-expanded", "true")
    # Two products of 200 µs.
    goes(card, nodes, ("ArrowRight", ""), ("End", "aten::mm, 400 µs"), ("Enter", "aten::mm"))
    lab.page.keyboard.press("Tab")
    expect(card.root.get_by_role("button", name="Show its operators")).to_be_focused()
    lab.page.keyboard.press("Enter")
    expect(card.rows()).to_have_text(["MatMul"])


def test_a_node_that_cannot_open_says_so(report, tmp_path):
    card = report(torch_npu_text(tmp_path, paper_job()))
    card.tab("Graph")
    card.drawn()
    card.scene.click(position={"x": 60, "y": 39})
    expect(card.root.get_by_role("status")).to_contain_text("without the Jupyter kernel")


def test_arrows_and_enter_choose_a_line(report, tmp_path):
    card = report(torch_npu_text(tmp_path, paper_job()))
    card.tab("Lines")
    lines = card.root.locator("button.asc-line")
    lines.first.wait_for()
    for key in ("Tab", "Home", "ArrowDown"):
        card.page.keyboard.press(key)
    expect(lines.filter(has_text=":11")).to_be_focused()
    card.page.keyboard.press("Enter")
    expect(card.root.get_by_role("tabpanel", name="Operators")).to_be_focused()
