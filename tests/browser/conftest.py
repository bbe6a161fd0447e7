import pytest
from playwright.sync_api import sync_playwright

from tests.support.lab import TIMEOUT_MS, LabPage, chromium, running_lab


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running, which other tests must not inherit."""
    with sync_playwright() as playwright:
        running = chromium(playwright)
        yield running
        running.close()


@pytest.fixture(scope="package")
def shared_lab(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with running_lab(folder) as server:
        page = browser.new_page()
        yield LabPage(page, folder, *server)
        page.close()


@pytest.fixture
def lab(shared_lab):
    """A page of JupyterLab. Any outside request or console error fails the test."""
    shared_lab.page.set_viewport_size({"width": 1280, "height": 1200})
    shared_lab.outside_requests.clear()
    shared_lab.errors.clear()
    yield shared_lab
    assert not [*shared_lab.outside_requests, *shared_lab.errors]


@pytest.fixture
def offline_page(browser):
    """A blank page for a file. Any request or console error fails the test."""
    context = browser.new_context(viewport={"width": 1200, "height": 1000}, offline=True)
    page, faults = context.new_page(), []
    page.set_default_timeout(TIMEOUT_MS)
    page.on(
        "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r.url)
    )
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    yield page
    context.close()
    assert not faults
