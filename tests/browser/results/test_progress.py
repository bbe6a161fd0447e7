import nbformat
from playwright.sync_api import expect

WORK = """import os, time
from asc_notebook.common.progress import progress_bar
with progress_bar("Reading it", 100) as bar:
    bar.update(40)
    while not os.path.exists({release!r}):
        time.sleep(0.1)
        bar.update(0)"""


def test_progress_shows_during_long_work_and_leaves_nothing(lab, tmp_path):
    release = tmp_path / "release"
    lab.new_notebook("progress.ipynb", WORK.format(release=str(release)), "1 + 1")
    lab.page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
    work, after = (lab.page.locator(".jp-OutputArea").nth(at) for at in (0, 1))
    expect(work).to_contain_text("Reading it:  40%")
    release.touch()
    expect(after).to_contain_text("2")
    expect(work.locator(".jp-OutputArea-child")).to_have_count(0)
    lab.command("docmanager:save")
    saved = nbformat.read(lab.folder / "progress.ipynb", 4).cells[0].outputs
    assert [(output.output_type, output.data) for output in saved] == [("display_data", {})]
