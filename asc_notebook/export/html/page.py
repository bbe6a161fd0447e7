"""One HTML file that draws a result with the extension's own code, and asks for nothing else."""

from importlib.resources import files
from typing import Any, BinaryIO

import msgspec
from jinja2 import Environment
from markupsafe import Markup

from asc_notebook.common.language import LANGUAGE_TAG
from asc_notebook.views.html.embedding import script_for


def write_page(payload: dict[str, Any], text: str, file: BinaryIO) -> None:
    """`text` is what a reader sees whose browser runs no scripts."""
    # No Jupyter kernel answers a page.
    unlinked = payload | {"panels": [panel | {"link": None} for panel in payload["panels"]]}
    # Without `<`, no name can end the script element or open a comment in it.
    encoded = msgspec.json.encode(unlinked).decode().replace("<", "\\u003c")
    template = (files("asc_notebook.export.html") / "page.html").read_text(encoding="utf-8")
    page = Environment(autoescape=True).from_string(template)
    title, script = payload["overview"]["heading"], Markup(script_for(payload))
    parts = {"title": title, "text": text, "payload": Markup(encoded), "script": script}
    file.write(page.render(language=LANGUAGE_TAG, **parts).encode())
