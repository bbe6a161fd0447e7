from playwright.sync_api import expect

from tests.hardware.machine import TOPOLOGY, StandInSmi, dual_die


def test_live_plots_follow_the_chips_while_another_cell_runs(lab, tmp_path):
    smi, page = StandInSmi(tmp_path), lab.page
    smi.prints(dual_die(percent=12))
    smi.prints(TOPOLOGY, "-t")
    release = tmp_path / "release"
    lab.new_notebook(
        "npuinfo.ipynb",
        f"%load_ext asc_notebook\nimport os, time\nos.environ['PATH'] = {smi.path!r}",
        "%npuinfo",
        "%npuinfo --live",
        f"print('busy', flush=True)\nwhile not os.path.exists({str(release)!r}): time.sleep(0.1)",
        own_kernel=True,
    )
    page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
    plots, stop = page.locator(".asc-npuwatch"), page.get_by_role("button", name="Stop", exact=True)
    expect(page.locator(".jp-OutputArea").last).to_contain_text("busy")
    expect(page.locator(".asc-npuinfo")).to_contain_text("31.1 GiB of 64.0 GiB")
    for percent in (55, 93):
        smi.prints(dual_die(percent, used_mb=percent * 512))
        expect(plots).to_contain_text(f"AI Core {percent}%")

    release.touch()
    stop.click()
    expect(plots).to_contain_text("Sampled for")
    expect(plots.locator("svg")).to_have_count(3)
    expect(stop).to_have_count(0)
