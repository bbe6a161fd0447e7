"""One visit to a JupyterLab of its own."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import sync_playwright

from tests.support.lab import LabPage, chromium, running_lab


def visit_lab(folder, act, **server_options):
    """Call `act` with the page. Any outside request or console error fails the test."""

    def visit():
        with sync_playwright() as playwright:
            browser = chromium(playwright)
            with running_lab(folder, **server_options) as server:
                page = browser.new_page(viewport={"width": 1280, "height": 1200})
                lab = LabPage(page, folder, *server)
                act(lab)
                assert not [*lab.outside_requests, *lab.errors]

    # A thread can have only one Playwright, and tests/browser holds that of the main thread.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(visit).result()
