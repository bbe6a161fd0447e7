"""The wheel on a host that has JupyterLab 3, as ModelArts does."""

import pytest
from playwright.sync_api import expect

from tests.release.install.environment import new_environment
from tests.release.synthetic import synthetic_capture
from tests.release.visit import visit_lab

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
        capture = synthetic_capture(host.work / "capture")

        def explore(lab):
            cell = f"import asc_notebook as an\nan.load({str(capture)!r}).explore()"
            lab.new_notebook("old.ipynb", cell)
            output = lab.run_cell(0)
            output.get_by_role("button", name="MatMulV2").click()
            expect(output).to_contain_text("Input shapes")

        visit_lab(host.work, explore, python=host.python)
