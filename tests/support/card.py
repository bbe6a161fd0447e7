"""A card in JupyterLab, handled as a user would: by what is written on it and where things lie."""

import io
import re
import time

import numpy as np
from PIL import Image, ImageColor
from playwright.sync_api import expect

from tests.support.lab import TIMEOUT_MS

ROW_PX = 16


def show(lab, name, path, *more_cells, **options):
    """Load a capture as `prof` in a new notebook, and return its card."""
    cell = f"import asc_notebook as an\nprof = an.load({str(path)!r})\nprof"
    lab.new_notebook(f"{name}.ipynb", cell, *more_cells, **options)
    lab.run_cell(0)
    return Card(lab.page)


class Card:
    def __init__(self, page, index=0, within=None):
        """`within` is the frame that holds the card, if it is not the page itself."""
        self.page, self.root = page, (within or page).locator(".asc-card").nth(index)
        self.scene = self.root.locator(".asc-scene:visible")
        self.inspector = self.root.locator(".asc-inspector:visible")
        self.drill = self.root.locator(".asc-drill:visible")

    def tab(self, name):
        self.root.get_by_role("tab", name=re.compile(f"^{re.escape(name)}")).click()

    def press(self, name):
        self.root.get_by_role("button", name=name).locator("visible=true").first.click()

    def drawn(self, source=None):
        """Wait until the canvas is up to date; from the `kernel`, if that is asked for."""
        self.scene.scroll_into_view_if_needed()
        self.page.evaluate("new Promise(requestAnimationFrame)")
        wanted = "[data-drawn]" + (f"[data-source={source}]" if source else "")
        self.root.locator(f".asc-scene{wanted}:visible").wait_for()

    def window(self):
        self.drawn()
        return tuple(float(self.scene.get_attribute(f"data-{side}")) for side in ("start", "end"))

    def point(self, lane, ns, depth=0):
        """Where a moment is in a lane, or with None in the middle of the plot."""
        (start, end), box = self.window(), self.scene.bounding_box()
        y = box["y"] + box["height"] / 2
        if lane:
            label = self.root.locator(".asc-lane:visible", has_text=lane).first
            y = label.bounding_box()["y"] + (depth + 0.5) * ROW_PX
        return box["x"] + box["width"] * (ns - start) / (end - start), y

    def click(self, lane, ns, depth=0):
        self.page.mouse.click(*self.point(lane, ns, depth))

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def wheel(self, lane, ns, pixels):
        self.page.mouse.move(*self.point(lane, ns))
        before = self.scene.get_attribute("data-end")
        self.page.mouse.wheel(0, pixels)
        expect(self.scene).not_to_have_attribute("data-end", before)

    def pixels(self, color, within=0):
        self.drawn()
        return pixels_of(self.scene, color, within)

    def rows(self):
        return self.drill.locator(".asc-row:visible > button")


def pixels_of(locator, color, within=0):
    image = np.array(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"), int)
    return (abs(image - ImageColor.getrgb(color)) <= within).all(axis=2)


def eventually(holds):
    """For what is painted a moment after the page says that it is ready."""
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def runs(mask):
    """How many separate stretches the fullest row of a mask has."""
    row = mask[mask.sum(axis=1).argmax()]
    return int((row[1:] & ~row[:-1]).sum() + row[0])
