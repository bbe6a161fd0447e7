from playwright.sync_api import expect

from tests.support.captures import RESNET


def test_a_comparison_and_a_benchmark_draw_their_plots(lab, captures):
    page, before = lab.page, str(captures / RESNET)
    lab.new_notebook(
        "comparing.ipynb",
        "%load_ext asc_notebook\nimport torch, asc_notebook as an\n"
        f"an.compare({before!r}, {before.removesuffix('0') + '4'!r})",
        "%%npubench --repeat 9 --sweep batch=64,256,1000000000000000,512 --items batch\n"
        "torch.ones(batch, 256) @ torch.ones(256, 256)",
    )
    page.set_viewport_size({"width": 1280, "height": 1800})
    lab.command("notebook:run-all-cells")
    expect(page.locator(".asc-plot[data-drawn]")).to_have_count(2)
    comparison, benchmark = (page.locator(".jp-OutputArea").nth(at) for at in (0, 1))
    expect(comparison).to_contain_text("The largest part is enumerate(DataLoader), -58.1 ms")
    expect(benchmark).to_contain_text("Best: batch=")
    expect(benchmark).to_contain_text("out of memory")
    expect(benchmark).not_to_contain_text("Timing")
