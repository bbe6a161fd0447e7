"""One HTML file that draws a result with the extension's own code, and asks for nothing else."""

from importlib.resources import files
from typing import Any, BinaryIO

import msgspec
from jinja2 import Environment
from markupsafe import Markup

_ASSETS = files("asc_notebook.export") / "assets"


def write_page(payload: dict[str, Any], text: str, file: BinaryIO) -> None:
    """`text` is what a reader sees whose browser runs no scripts."""

    def asset(name: str) -> str:
        return (_ASSETS / name).read_text(encoding="utf-8")

    page = (
        Environment(autoescape=True)
        .from_string(asset("page.html"))
        .render(
            title=(payload["overview"] or {}).get("heading", "Profile"),
            text=text,
            # Without `<`, no name can end the script element or open a comment in it.
            payload=Markup(
                msgspec.json.encode(_unlinked(payload)).decode().replace("<", "\\u003c")
            ),
            style=Markup(asset("report.css")),
            script=Markup(asset("report.js")),
        )
    )
    file.write(page.encode())


def _unlinked(payload: dict[str, Any]) -> dict[str, Any]:
    return payload | {"panels": [panel | {"link": None} for panel in payload["panels"]]}
