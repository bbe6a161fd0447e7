"""JupyterLab on loopback, driven by Chromium with every other request blocked."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress

import nbformat
import psutil
from playwright.sync_api import expect

from tests.support.requirements import ROOT, require

# Only a failing test waits this long.
TIMEOUT_MS = 1000 * int(os.environ.get("ASC_NOTEBOOK_TEST_TIMEOUT", "180"))
expect.set_options(timeout=TIMEOUT_MS)
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}
_SESSION = "window.jupyterapp?.shell.currentWidget?.sessionContext"
_OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


def chromium(playwright):
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    require(program, "Chromium on PATH, or its path in $CHROMIUM")
    return playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@contextmanager
def running_lab(folder, python=None, extension=True):
    """Yield the server's address and token. It serves `folder`.

    The extension is this checkout's, or else the one installed for `python`.
    """
    home = folder / ".jupyter"
    (home / "labextensions").mkdir(parents=True)
    disabled = {"asc-notebook": not extension}
    # These two log errors of their own if a notebook is closed while they are still at work.
    disabled["@jupyterlab/debugger-extension"] = True
    disabled["@jupyterlab/cell-toolbar-extension"] = True
    # The extension manager would ask PyPI.
    disabled["@jupyterlab/extensionmanager-extension"] = True
    (home / "labconfig").mkdir()
    (home / "labconfig" / "page_config.json").write_text(
        json.dumps({"disabledExtensions": disabled})
    )
    if python is None:
        (home / "labextensions" / "asc-notebook").symlink_to(ROOT / "labextension" / "prebuilt")
    for plugin, values in _SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    port, token = free_port(), secrets.token_hex()
    places = ("JUPYTER_PATH", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    environment = {**os.environ, **dict.fromkeys(places, str(home))}
    environment["JUPYTERLAB_SETTINGS_DIR"] = str(home / "settings")
    environment["JUPYTERLAB_WORKSPACES_DIR"] = str(home / "workspaces")
    command = [
        *(python or sys.executable, "-m", "jupyterlab"),
        *("--no-browser", "--allow-root", "--expose-app-in-browser"),
        *("--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    address = f"http://127.0.0.1:{port}"
    with serving(command, folder, environment, f"{address}/api/status?token={token}"):
        yield address, token


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, folder, environment, url):
    """Run a server in `folder` from the moment that `url` answers."""
    with (folder / ".server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        _wait_for(url, server, folder / ".server.log")
        yield
    finally:
        if server.poll() is None:
            _stop(psutil.Process(server.pid))
        server.wait()


def _stop(server):
    """JupyterLab can hang while it shuts down, if a kernel is just starting."""
    processes = [server, *server.children(recursive=True)]
    server.terminate()
    for survivor in psutil.wait_procs(processes, timeout=15)[1]:
        with suppress(psutil.NoSuchProcess):
            survivor.kill()


def _wait_for(url, server, log):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        try:
            direct.open(url, timeout=5).close()
            return
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"The server did not start:\n{log.read_text()}")


class LabPage:
    def __init__(self, page, folder, address, token):
        self.page, self.folder, self._address, self._token = page, folder, address, token
        self.outside_requests, self.errors = [], []
        self._shared_kernel = None
        page.set_default_timeout(TIMEOUT_MS)
        # The question about unsaved changes can stay open unanswered, and freeze the page.
        page.add_init_script("addEventListener('beforeunload', e => e.stopImmediatePropagation())")
        page.route(lambda url: not url.startswith(f"{address}/"), self._block)
        page.on("pageerror", lambda error: self.errors.append(error.stack or str(error)))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))

    def _block(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

    def new_notebook(self, name, *cells, own_kernel=False):
        """Open a new notebook in place of the last one.

        Loading JupyterLab and starting a kernel take most of a test's time, so the page is kept,
        and notebooks share one kernel unless they ask for their own.
        """
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.folder / name)
        if self.page.url.startswith(f"{self._address}/doc"):
            self.close_documents()
            shared = {"id": self._shared_kernel} if self._shared_kernel and not own_kernel else {}
            self.command("docmanager:open", path=name, kernelPreference=shared)
            self._wait_for_kernel()
        else:
            self.open(name)
        if not own_kernel:
            self._shared_kernel = self.page.evaluate(f"{_SESSION}.session.kernel.id")

    def close_documents(self):
        self.page.evaluate(
            "[...window.jupyterapp?.shell.widgets('main') ?? []].forEach(w => w.dispose())"
        )

    def _wait_for_kernel(self):
        self.page.wait_for_function(f"{_SESSION}?.kernelDisplayStatus == 'idle'")

    def open(self, name, with_kernel=True):
        """Load JupyterLab anew, with this notebook."""
        if with_kernel:
            self.page.goto(f"{self._address}/doc/tree/{name}?token={self._token}&reset")
            self._wait_for_kernel()
        else:
            self.open_launcher()
            self.command("docmanager:open", path=name, kernelPreference={"shouldStart": False})
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def open_classic(self, name):
        """Only JupyterLab 3 serves the classic Notebook too."""
        self.page.goto(f"{self._address}/notebooks/{name}?token={self._token}")

    def open_launcher(self):
        self.page.goto(f"{self._address}/lab?token={self._token}&reset")
        self.page.wait_for_selector(".jp-Launcher")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args); }",
            [name, arguments],
        )

    def run_cell(self, index):
        """Run it to its end, and return its output."""
        self.select_cell(index)
        self.command("notebook:run-cell")
        return self.page.locator(".jp-CodeCell").nth(index).locator(".jp-OutputArea")

    def select_cell(self, index):
        self.page.evaluate(
            f"window.jupyterapp.shell.currentWidget.content.activeCellIndex = {index}"
        )

    def sources(self):
        return self.page.evaluate(
            "window.jupyterapp.shell.currentWidget.model.sharedModel.cells.map(c => c.getSource())"
        )

    def shut_down_kernels(self):
        """Notebooks share a kernel, and only the first of their sessions could end it."""
        self._shared_kernel = None
        self.page.evaluate(
            "async () => { await window.jupyterapp?.serviceManager.kernels.shutdownAll(); }"
        )
