"""Tells JupyterLab's page the server's language, which the extension's commands are shown in."""

import os
from typing import Any

from asc_notebook.common.language import LANGUAGE, VARIABLE


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    page = server.web_app.settings.setdefault("page_config_data", {})
    # Our own variable overrules JupyterLab's display language, and the locale does not.
    page["ascNotebookLanguage"] = LANGUAGE if os.environ.get(VARIABLE) else ""
    page["ascNotebookLocale"] = LANGUAGE
