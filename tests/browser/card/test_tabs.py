import re

from playwright.sync_api import expect

from tests.support.captures import ALEXNET
from tests.support.card import Card, eventually, pixels_of, show
from tests.support.synthetic.profiles import HOSTILE, three_launches

US = 1000
MODEL = """
%load_ext asc_notebook
import torch
from torch import nn
blocks = [nn.Sequential(nn.Linear(64, 64), nn.Tanh()) for _ in range(4)]
model, x = nn.Sequential(*blocks), torch.randn(8, 64)
"""
SELECTED = "print(sorted(set(prof.explore().selection.name)), len(prof.explore().selection))"
REPORT = """
from IPython.display import display
import msgspec
from asc_notebook.views.core import figures
from asc_notebook.views.core.overview import Notice, ShownFinding, overview
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.profile.card import card_bundle

def bars():
    plot = figures.new_figure(y_unit="ns", x_range=["a", "b"])
    plot.vbar(x=["a", "b"], top=[1e6, 3e6], width=0.8, color="#ff00ff", legend_label="time")
    figures.style_legend(plot)
    return plot

findings = [ShownFinding("Fuse it", "saves 1 ms", "Seen twice", "Use addmm", 400_000, 700_000)]
content = msgspec.structs.replace(overview(prof._data), findings=findings)
display(card_bundle(prof._indexes(), content), raw=True)
parts = [TextTable(["Name", "Time"], [["<b>x</b>", "1 ms"]]), View("Bars", "Two", bars)]
display(report_bundle("Heading", "Verdict", [Notice("warning", "Careful")], parts), raw=True)
"""


def test_the_drill_down_sorts_filters_descends_and_follows_the_timeline(lab, captures):
    card = show(lab, "drill", captures / ALEXNET, SELECTED)
    card.tab("Operators")
    expect(card.rows().first).to_have_text("hcom_allReduce_")
    card.press("Calls")
    # op_statistic.csv counts 57 of them, more than of any other type.
    expect(card.rows().first).to_have_text("TransData")
    card.drill.get_by_placeholder("Filter").fill("backpropfilter ai_core")
    expect(card.rows()).to_have_text(["Conv2DBackpropFilter"])
    row = card.drill.locator(".asc-row:visible")
    row.click(position={"x": row.bounding_box()["width"] - 20, "y": 10})
    expect(card.drill).to_contain_text("5 kernels")
    expect(card.drill).to_contain_text("Cube loads (MTE2)")
    expect(lab.run_cell(1)).to_contain_text("] 5")
    card.rows().first.click()
    card.press("Call 1")
    expect(card.drill).to_contain_text("main.py(354): train")
    name = card.drill.locator(".asc-pane b").first.inner_text()
    expect(lab.run_cell(1)).to_contain_text(f"['{name}'] 1")

    card.drill.get_by_role("button", name="Show in timeline").click()
    expect(card.inspector).to_contain_text(name)
    card.press("Show all the work")
    card.click("Group 0 Communication", 80_000 * US)
    expect(card.inspector).to_contain_text("hcom_allReduce__586_0_1")
    card.tab("Operators")
    expect(card.drill.locator(".asc-pane")).to_contain_text("hcom_allReduce__586_0_1")


def test_a_long_source_opens_on_its_heaviest_line(lab):
    lines = [*["x.neg()"] * 60, "__import__('time').sleep(0.5)", *["x.abs();"] * 30]
    lab.new_notebook("long.ipynb", MODEL, "\n".join(["%%npuprof", *lines]))
    lab.run_cell(0)
    lab.run_cell(1)
    card = Card(lab.page)
    card.tab("Lines")
    row = card.root.locator(".asc-line", has_text="sleep(0.5)").bounding_box()
    view = card.root.locator(".asc-lines").bounding_box()
    assert view["y"] < row["y"] < view["y"] + view["height"] - row["height"]


def test_lines_graph_and_flame_graph_of_a_live_recording(lab):
    cell = "%%npuprof prof --graph\ny = model(x)\nz = y.cumsum(0)\nz.sum().backward()"
    lab.new_notebook("live.ipynb", MODEL, cell, SELECTED, "prof.explore()")
    lab.run_cell(0)
    lab.run_cell(1)
    card = Card(lab.page)
    card.tab("Lines")
    card.press("z = y.cumsum(0)")
    expect(card.drill.locator(".asc-scope")).to_contain_text(":3")
    expect(card.rows().filter(has_text="aten::cumsum")).to_have_count(1)
    expect(card.rows().filter(has_text="aten::addmm")).to_have_count(0)

    card.tab("Graph")
    card.drawn()
    count, box = int(card.scene.get_attribute("data-nodes")), card.scene.bounding_box()
    tooltip = card.root.locator(".asc-tooltip:visible", has_text="×4")
    for x in range(20, int(box["width"]), 60):
        lab.page.mouse.move(box["x"] + x, box["y"] + 38)
        if tooltip.count():
            break
    lab.page.mouse.down()
    lab.page.mouse.up()
    expect(card.scene).to_have_attribute("data-nodes", str(count + 3))
    card.press("Show its operators")
    expect(card.drill.locator(".asc-scope")).to_contain_text("×4")
    expect(
        card.drill.locator(".asc-row", has_text="aten::addmm").locator("span").first
    ).to_have_text("4")
    expect(card.rows().filter(has_text="aten::cumsum")).to_have_count(0)

    card.tab("Flame graph")
    card.drawn()
    box, summary = card.scene.bounding_box(), card.root.locator(".asc-summary > b:visible")
    lab.page.mouse.click(box["x"] + 5, box["y"] + 30)
    expect(summary).to_have_text(re.compile("^(forward|backward)$"))
    lab.page.mouse.click(box["x"] + 5, box["y"] + 10)
    expect(summary).to_contain_text("All host time")

    expect(lab.run_cell(3).locator(".asc-drill")).to_contain_text("aten::addmm")


def test_names_stay_text_in_every_tab(lab, tmp_path):
    dialogs = []
    lab.page.on("dialog", lambda dialog: dialogs.append(dialog.message))
    card = show(lab, "names", three_launches(tmp_path, last_name=HOSTILE))
    card.click("Stream 2", 975 * US)
    expect(card.inspector.locator("b").first).to_have_text(HOSTILE)
    lab.page.mouse.move(*card.point("Thread 1", 810 * US))
    expect(card.root.locator(".asc-tooltip b")).to_have_text(HOSTILE)
    card.tab("Operators")
    expect(card.drill.locator(".asc-pane b").first).to_have_text(HOSTILE)
    card.press("All types")
    expect(card.rows()).to_have_text(["MatMul", HOSTILE])
    for tab, (x, y) in (("Graph", (100, 39)), ("Flame graph", (-5, 50))):
        card.tab(tab)
        card.drawn()
        box = card.scene.bounding_box()
        lab.page.mouse.move(box["x"] + x % box["width"], box["y"] + y)
        expect(card.root.locator(".asc-tooltip:visible b")).to_have_text(HOSTILE)
    assert card.root.locator("img, script, mjx-container").count() == 0
    assert not dialogs


def test_advice_jumps_to_its_stretch_and_reports_draw(lab, tmp_path):
    show(lab, "advice", three_launches(tmp_path), REPORT)
    lab.run_cell(1)
    card, report = Card(lab.page, 1), Card(lab.page, 2)
    expect(card.root.locator(".asc-advice-first")).to_contain_text("Fuse itsaves 1 ms")
    card.tab("Advice")
    expect(card.root).to_contain_text("Seen twice")
    card.press("Show in timeline")
    expect(card.inspector.locator(".asc-rank").first).to_have_text("MatMul1×200 µs")
    start, end = card.window()
    assert 300 * US < start < 400 * US
    assert 700 * US < end < 800 * US

    expect(report.root.locator("td").first).to_have_text("<b>x</b>")
    report.root.scroll_into_view_if_needed()
    plot = report.root.locator(".asc-plot[data-drawn]")
    plot.wait_for()
    eventually(lambda: pixels_of(plot, "#ff00ff").sum() > 20_000)


def test_every_tab_fits_900_px_and_follows_the_dark_theme(lab, captures):
    lab.page.set_viewport_size({"width": 900, "height": 1000})
    card = show(lab, "narrow", captures / ALEXNET)
    card.drawn()
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    try:
        expect(card.root).to_have_css("background-color", "rgb(17, 17, 17)")
        lab.page.wait_for_selector("#jupyterlab-splash", state="detached")
        for tab in card.root.get_by_role("tab").all_inner_texts():
            card.tab(tab)
            if tab == "Operators":
                card.rows().first.wait_for()
            elif not tab.startswith(("Lines", "Advice")):
                assert card.pixels("#fff", within=10).mean() < 0.02
            assert card.root.evaluate("card => card.scrollWidth <= card.clientWidth"), tab
    finally:
        lab.command("apputils:change-theme", theme="JupyterLab Light")
        expect(card.root).to_have_css("background-color", "rgb(255, 255, 255)")
