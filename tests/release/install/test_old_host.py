"""The wheel on a host that has JupyterLab 3 and the classic Notebook, as ModelArts does."""

from functools import partial

import pytest
from playwright.sync_api import expect

from tests.browser.front_ends.visits import explore
from tests.release.install.environment import new_environment
from tests.release.visit import visit_lab
from tests.support.card import Card, show
from tests.support.synthetic.profiles import three_launches

HOSTS = {
    "ipywidgets 8": ["ipywidgets==8.0.7"],
    "ipywidgets 7": ["ipywidgets==7.6.0", "jupyterlab_widgets<2"],
}


@pytest.mark.parametrize("widgets", HOSTS)
def test_its_jupyterlab_and_its_widgets_stay_and_work(widgets, distributions, tmp_path):
    with new_environment(tmp_path) as host:
        host.install("jupyterlab==3.6.8", *HOSTS[widgets])
        before = host.installed()
        host.install(distributions[1])
        assert before.items() <= host.installed().items()
        host.run("pip", "check")
        capture = three_launches(host.work)
        for extension in (True, False):
            folder = host.work / f"extension-{extension}"
            folder.mkdir()
            visit = partial(use, capture=capture, is_live=extension)
            visit_lab(folder, visit, python=host.python, extension=extension)


def use(lab, capture, is_live):
    explore(show(lab, "old", capture, "prof.explore()"), is_live)
    drill = lab.run_cell(1).locator(".asc-drill")
    drill.get_by_role("button", name="All types" if is_live else "MatMul").click()
    expect(drill).to_contain_text("2 types" if is_live else "Input shapes")
    lab.page.keyboard.type("dd")
    assert len(lab.sources()) == 2
    if not is_live:
        lab.command("docmanager:save")
        lab.open_classic("old.ipynb")
        explore(Card(lab.page))
        expect(lab.page.locator(".code_cell")).to_have_count(2)
