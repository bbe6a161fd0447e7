"""Advice, the roofline and the cluster's heat map in real JupyterLab."""

from tests.support.captures import ALEXNET


def shown(lab, name, code):
    lab.new_notebook(name, f"import asc_notebook as an\n{code}")
    lab.command("notebook:run-all-cells")
    card = lab.page.locator(".asc-card")
    card.wait_for()
    return card


def test_the_card_leads_from_its_first_advice_to_the_rest(lab, captures):
    card = shown(lab, "advised.ipynb", f"an.load({str(captures / ALEXNET)!r})")
    assert (
        "Data-parallel collectives wait for other ranks"
        in card.locator(".asc-advice-first").inner_text()
    )
    card.get_by_role("button", name="Evidence and more advice").click()
    card.get_by_text("hcom_allReduce__586_0_1 is waiting for 78.9 ms").wait_for()


def test_advice_folds_small_findings_away(lab, captures):
    card = shown(lab, "advice.ipynb", f"an.load({str(captures / ALEXNET)!r}).advice()")
    card.get_by_text("hcom_allReduce__586_0_1 is waiting").wait_for()
    assert "layout-conversion (TransData)" in card.inner_text()
    assert "PYTORCH_NPU_ALLOC_CONF" not in card.inner_text()


def test_the_roofline_and_the_heat_map_draw(lab, captures):
    load = f"an.load_cluster({str(captures / 'qwen3-4rank-csv')!r})"
    card = shown(lab, "cluster.ipynb", load)
    card.locator("canvas").first.wait_for()
    assert "The output head and the loss overload pipeline stage 1" in card.inner_text()
    card = shown(lab, "roofline.ipynb", f"{load}[0].roofline(peak_tflops=300, peak_gb_per_s=1600)")
    card.locator("canvas").first.wait_for()
    assert "216 (72%)" in card.inner_text()
