import shutil

from playwright.sync_api import expect

import asc_notebook as an
from tests.support.card import Card
from tests.support.synthetic.profiles import three_launches

WORK = "import torch\nruns = globals().get('runs', 0) + 1\ntorch.ones(8).cumsum(0);"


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
