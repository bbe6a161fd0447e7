"""Real VS Code, as code-server serves it, with no extension installed. `make test-vs-code`."""

import json
import os
import secrets
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.front_ends.visits import card_and_comparison, check_plot, explore, saved_notebook
from tests.support.card import Card, eventually
from tests.support.lab import TIMEOUT_MS, free_port, serving

PROGRAM = os.environ.get("ASC_NOTEBOOK_CODE_SERVER")
SETTINGS = {
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
}
pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs code-server: run `make test-vs-code`")


@contextmanager
def vs_code(browser, file):
    """Yield a page that shows the notebook. It may ask nothing of any other address."""
    home, port, password = file.parent / ".home", free_port(), secrets.token_hex()
    (home / "User").mkdir(parents=True)
    (home / "User" / "settings.json").write_text(json.dumps(SETTINGS))
    address = f"http://127.0.0.1:{port}"
    command = [PROGRAM, f"--bind-addr=127.0.0.1:{port}", f"--user-data-dir={home}"]
    command += ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    # Its own Node lies beside it.
    path = os.pathsep.join([str(Path(PROGRAM).parent), os.environ["PATH"]])
    environment = {
        "PATH": path,
        "HOME": str(home),
        "PASSWORD": password,
        "EXTENSIONS_GALLERY": "{}",
    }
    with (
        serving(command, file.parent, environment, f"{address}/healthz"),
        browser.new_context(viewport={"width": 1400, "height": 1400}) as context,
    ):
        context.route(lambda url: not url.startswith(address), lambda route: route.abort())
        context.request.post(f"{address}/login", form={"password": password})
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"{address}/?folder={file.parent}")
        eventually(lambda: opens_as_notebook(page, file.name))
        yield page


def opens_as_notebook(page, name):
    """Until its built-in extensions have started, VS Code opens a notebook as text."""
    page.get_by_role("treeitem", name=name).dblclick()
    page.locator(".editor-instance").wait_for()
    if page.locator(".editor-instance .notebook-editor").count():
        return True
    page.get_by_role("tab", name=name).click(button="middle")
    page.locator(".editor-instance").wait_for(state="detached")
    return False


def test_a_saved_notebook_is_interactive_and_keys_stay_in_the_card(browser, tmp_path):
    saved_notebook(tmp_path / "shared.ipynb", *card_and_comparison(tmp_path))
    with vs_code(browser, tmp_path / "shared.ipynb") as page:
        outputs = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        # Outputs do not stand in the page in the order of their cells.
        card, comparison = (
            Card(page, within=outputs.locator(".asc-output", has_text=text))
            for text in ("Flame graph", "Inconclusive")
        )
        explore(card)
        assert card.root.evaluate("card => getComputedStyle(card).color") == "rgb(204, 204, 204)"
        check_plot(comparison.root)
        expect(outputs.locator(".asc-card")).to_have_count(2)
        expect(page.locator(".tab.dirty")).to_have_count(0)
