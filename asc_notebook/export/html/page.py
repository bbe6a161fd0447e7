"""One HTML file that draws a result with the extension's own code, and asks for nothing else."""

from importlib.resources import files
from typing import Any, BinaryIO

import msgspec
from jinja2 import Environment
from markupsafe import Markup


def write_page(payload: dict[str, Any], text: str, file: BinaryIO) -> None:
    """`text` is what a reader sees whose browser runs no scripts."""
    # No Jupyter kernel answers a page.
    unlinked = payload | {"panels": [panel | {"link": None} for panel in payload["panels"]]}
    # Without `<`, no name can end the script element or open a comment in it.
    encoded = msgspec.json.encode(unlinked).decode().replace("<", "\\u003c")
    template = Environment(autoescape=True).from_string(_asset("page.html"))
    page = template.render(
        title=payload["overview"]["heading"],
        text=text,
        payload=Markup(encoded),
        style=Markup(_asset("report.css")),
        script=Markup(_asset("report.js")),
    )
    file.write(page.encode())


def _asset(name: str) -> str:
    return (files("asc_notebook.export") / "assets" / name).read_text(encoding="utf-8")
