"""Takes the manual's pictures in a real JupyterLab: `make screenshots`.

It needs the real captures, Chromium and a Chinese font.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from tests.support.captures import ALEXNET
from tests.support.card import Card
from tests.support.lab import LabPage, chromium, running_lab
from tests.support.requirements import CAPTURES, ROOT

GPT_2 = """
import asc_notebook as an, torch, transformers
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=2000))
tokens = torch.randint(2000, (1, 32))
model(tokens, labels=tokens).loss.backward()
with an.profile(device="cpu", graph=True) as recording:
    model(tokens, labels=tokens).loss.backward()
recording.profile.graph_view()"""


def shown(lab, name, code, language="en"):
    choice = f"import os\nos.environ['ASC_NOTEBOOK_LANG'] = {language!r}"
    lab.new_notebook(f"{name}.ipynb", f"{choice}\nimport asc_notebook as an", code, own_kernel=True)
    lab.run_cell(0)
    lab.run_cell(1)
    return Card(lab.page)


def save(name, part):
    # Plots are painted, and the Jupyter kernel answers, a moment after the page is ready.
    part.page.wait_for_timeout(3000)
    image = Image.open(io.BytesIO(part.screenshot())).convert("RGB")
    image = ImageOps.expand(image, 12, "white")
    image.quantize(256, dither=Image.Dither.NONE).save(
        ROOT / f"docs/images/{name}.png", optimize=True
    )


def take(lab):
    alexnet = f"an.load({str(CAPTURES / ALEXNET)!r})"
    save("card.zh-CN", shown(lab, "chinese", alexnet, "zh").root)
    card = shown(lab, "alexnet", alexnet)
    panel = card.root.locator(".asc-panel:visible")
    save("card", card.root)
    card.press("Critical path")
    card.root.get_by_text("Critical path of step").wait_for()
    save("critical-path", panel)
    card.tab("Operators")
    panel.get_by_text("Time by core").wait_for()
    panel.get_by_role("button", name="Conv2DBackpropFilter").click()
    panel.get_by_text("Called from").wait_for()
    save("drilldown", panel)
    card.tab("Memory")
    card.click(None, 56_500_000)
    panel.get_by_text("Linear_0").first.click()
    save("memory", panel)
    kernel = next((CAPTURES / "msprof-op-bin").rglob("*.bin"))
    save("kernel", shown(lab, "kernel", f"an.load_kernel({str(kernel)!r})").root)
    save("graph", shown(lab, "graph", GPT_2).root)
    lab.shut_down_kernels()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        page = chromium(playwright).new_page(
            viewport={"width": 1200, "height": 1500}, device_scale_factor=1.5
        )
        with running_lab(Path(name)) as server:
            take(LabPage(page, Path(name), *server))
