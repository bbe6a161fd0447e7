import shutil

import nbformat
from playwright.sync_api import expect

import asc_notebook as an
from tests.support.card import Card, eventually
from tests.support.synthetic.profiles import three_launches

WORK = "import torch\nruns = globals().get('runs', 0) + 1\ntorch.ones(8).cumsum(0);"
COUNTED = "import torch\nruns += 1\ntorch.ones(8).cumsum(0);"


def test_the_toolbar_button_profiles_the_active_cell_once(lab):
    lab.new_notebook("button.ipynb", WORK, "print('ran', runs)", "%%time\n1", own_kernel=True)
    button = lab.page.locator(".jp-NotebookPanel-toolbar").get_by_title("Profile this cell").first
    button.click()
    card = Card(lab.page)
    expect(card.root.locator(".asc-heading")).to_contain_text("CPU")
    profiled = ["%load_ext asc_notebook", f"%%npuprof\n{WORK}"]
    assert lab.sources()[:2] == profiled
    expect(lab.run_cell(2)).to_contain_text("ran 1")

    lab.select_cell(1)
    lab.command("asc-notebook:profile-cell")
    assert lab.sources()[:2] == profiled
    expect(lab.run_cell(2)).to_contain_text("ran 2")

    lab.select_cell(3)
    button.click()
    expect(lab.page.get_by_text("it starts with %%time")).to_be_visible()
    assert lab.sources()[3] == "%%time\n1"


def test_two_clicks_on_the_button_profile_the_cell_once(lab):
    lab.new_notebook("twice.ipynb", "runs = 0", COUNTED, "print('ran', runs)")
    lab.run_cell(0)
    lab.select_cell(1)
    button = lab.page.locator(".jp-NotebookPanel-toolbar").get_by_title("Profile this cell").first
    button.dblclick()
    expect(Card(lab.page).root).to_be_visible()
    assert lab.sources()[1:-1] == ["%load_ext asc_notebook", f"%%npuprof\n{COUNTED}"]
    expect(lab.run_cell(3)).to_contain_text("ran 1")


def test_the_cell_menu_profiles_the_cell_that_was_clicked(lab):
    cells = ["%load_ext asc_notebook", COUNTED, "runs += 10", "print('ran', runs)", "runs = 0"]
    lab.new_notebook("menu.ipynb", *cells)
    lab.run_cell(4)
    # A right click inside a selection of cells leaves the active one as it is.
    lab.select_cell(1)
    lab.command("notebook:extend-marked-cells-below")
    lab.page.locator(".jp-CodeCell .jp-InputPrompt").nth(1).click(button="right")
    lab.page.get_by_role("menuitem", name="Profile this cell").click()
    expect(Card(lab.page).root).to_be_visible()
    assert lab.sources() == [cells[0], f"%%npuprof\n{COUNTED}", *cells[2:]]
    lab.command("notebook:deselect-all")
    expect(lab.run_cell(3)).to_have_text("ran 1")


def test_typing_goes_on_when_a_waiting_cell_is_profiled(lab):
    gate = "import os, time\nruns = 0\nwhile not os.path.exists('go'): time.sleep(0.05)"
    lab.new_notebook("busy.ipynb", gate, COUNTED, "")
    lab.page.evaluate("void window.jupyterapp.commands.execute('notebook:run-cell')")
    lab.select_cell(1)
    lab.page.evaluate("void window.jupyterapp.commands.execute('asc-notebook:profile-cell')")
    try:
        lab.page.locator(".jp-CodeCell .cm-content").last.click()
    finally:
        (lab.folder / "go").touch()
    expect(Card(lab.page).root).to_be_visible()
    lab.page.keyboard.type("add")
    assert lab.sources()[2:] == [f"%%npuprof\n{COUNTED}", "add"]


def test_a_double_click_opens_a_saved_profile_and_leaves_it_alone(lab, tmp_path):
    folder = lab.folder / "double click"
    folder.mkdir()
    file = an.load(three_launches(tmp_path)).save(folder / "run.npuprof")
    written, requests = file.stat().st_mtime_ns, []
    lab.open_launcher()
    lab.page.locator(".jp-DirListing-item", has_text=folder.name).dblclick()
    item = lab.page.locator(".jp-DirListing-item").get_by_text(file.name, exact=True)
    lab.page.on("request", lambda request: requests.append(request.url))
    item.dblclick()
    expect(lab.page.locator(".asc-heading:visible")).to_contain_text("3 kernels")
    lab.command("docmanager:save")
    lab.close_documents()

    notebook = folder / "run.npuprof.view.ipynb"
    edited = nbformat.read(notebook, 4)
    edited.cells.append(nbformat.v4.new_code_cell("open('ran', 'w')"))
    nbformat.write(edited, notebook)
    item.dblclick()
    expect(lab.page.locator(".jp-InputPrompt:visible")).to_have_text(["[2]:", "[ ]:"])
    eventually(lambda: lab.sources()[1:] == ["open('ran', 'w')"])

    assert sorted(folder.glob("[!.]*")) == [file, notebook]
    assert list(folder.rglob("*.npuprof")) == [file]
    assert file.stat().st_mtime_ns == written
    assert all("content=0" in url for url in requests if "run.npuprof?" in url)


def test_a_capture_opens_from_the_file_browser(lab, tmp_path):
    folder = lab.folder / 'run "1" 前向'
    shutil.copytree(three_launches(tmp_path), folder)
    an.load(folder).save(lab.folder / "saved.npuprof")
    (lab.folder / "notes.txt").touch()
    lab.open_launcher()
    entry = lab.page.get_by_role("menuitem", name="Open in a notebook")
    for name in (folder.name, "saved.npuprof"):
        lab.page.locator(".jp-DirListing-item", has_text=name).click(button="right")
        entry.click()
        lab.page.wait_for_function(
            "end => window.jupyterapp.shell.currentWidget.model?.toString().includes(end)",
            arg=name[-2:],
        )
        expect(lab.page.locator(".asc-heading:visible")).to_contain_text("3 kernels")
    lab.page.locator(".jp-DirListing-item", has_text="notes.txt").click(button="right")
    expect(lab.page.get_by_role("menuitem", name="Rename")).to_be_visible()
    expect(entry).to_have_count(0)
