import subprocess
import sys

from playwright.sync_api import expect

from tests.browser.front_ends.visits import card_and_comparison, check_plot, explore, saved_notebook
from tests.support.card import Card
from tests.support.lab import TIMEOUT_MS


def test_the_stock_page_is_interactive_offline_and_readable_without_scripts(browser, tmp_path):
    saved_notebook(tmp_path / "shared.ipynb", *card_and_comparison(tmp_path))
    command = [sys.executable, "-m", "nbconvert", "--to", "html", tmp_path / "shared.ipynb"]
    subprocess.run(command, check=True, capture_output=True, timeout=600)

    def opened(context):
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        # The template itself asks for MathJax and RequireJS.
        page.route("http*://**", lambda route: route.abort())
        page.goto((tmp_path / "shared.html").as_uri())
        return page

    options = {"offline": True, "viewport": {"width": 1200, "height": 1200}}
    with browser.new_context(**options) as context:
        page = opened(context)
        explore(Card(page))
        check_plot(Card(page, 1).root)
        expect(page.locator(".asc-still")).to_have_count(0)

    with browser.new_context(java_script_enabled=False, **options) as context:
        still = opened(context).locator(".asc-still").first
        row = still.get_by_role("row", name="MatMul")
        expect(row.get_by_role("cell")).to_have_text(["MatMul", "2", "300 µs", "150 µs", "86%"])
        assert still.get_by_role("img", name="Timeline").bounding_box()["width"] == 900
