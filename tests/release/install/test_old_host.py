"""The wheel on a host that has JupyterLab 3 and the classic Notebook, as ModelArts does."""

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

        def use(lab):
            explore(show(lab, "old", capture, "prof.explore()"))
            output = lab.run_cell(1)
            output.get_by_role("button", name="MatMul").click()
            expect(output.locator(".asc-drill")).to_contain_text("Input shapes")
            assert len(lab.sources()) == 2

            lab.command("docmanager:save")
            lab.open_classic("old.ipynb")
            explore(Card(lab.page))
            expect(lab.page.locator(".code_cell")).to_have_count(2)

        visit_lab(host.work, use, python=host.python)
