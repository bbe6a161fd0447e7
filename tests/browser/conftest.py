import pytest
from playwright.sync_api import sync_playwright

from tests.support.lab import TIMEOUT_MS, LabPage, chromium, running_lab


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which other tests must not inherit."""
    with sync_playwright() as playwright:
        running = chromium(playwright)
        yield running
        running.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with running_lab(folder) as (address, token):
        yield folder, address, token


@pytest.fixture
def lab(browser, server):
    """A page of JupyterLab. Any outside request or console error fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 1200})
    page = LabPage(context.new_page(), *server)
    yield page
    faults = [*page.outside_requests, *page.errors]
    page.shut_down_kernels()
    context.close()
    assert not faults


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
