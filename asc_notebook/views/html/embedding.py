"""Puts the card's code and payload beside a still copy, which standalone/loader.ts replaces.

Each output carries all that it needs, since any other cell may be cleared, and the Jupyter kernel
is never told.
"""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from markupsafe import Markup

from asc_notebook.common.messages import tr
from asc_notebook.views.core.columns import packed, unpacked

# Attributes hold the bulk, because a sanitizer drops them, but may print a script's text.
_OUTPUT = Markup(
    '<div class="asc-output">{still}<div style="font-size:11px" data-asc-code="{code}"'
    ' data-asc-payload="{payload}" data-asc-failure="{failure}">{note}</div></div>'
    "<script>{loader}</script>"
)
# Names are escaped in a still copy, so none can pass for these marks.
_PAYLOAD = re.compile(r' data-asc-payload="([^"]+)"')
_STILL = re.compile(r'<div class="asc-output">(.*)<div [^>]* data-asc-code="', re.DOTALL)
# BokehJS is nine tenths of the code, and these kinds of panel do without it.
_WITHOUT_BOKEH = {"note", "table"}


def script_for(payload: dict[str, Any]) -> str:
    """The code that draws this payload when `ascNotebook.show(element, payload)` is called."""
    needs_bokeh = any(panel["kind"] not in _WITHOUT_BOKEH for panel in payload["panels"])
    return built("card.js" if needs_bokeh or payload.get("cards") else "tables.js")


def with_card(still: str, payload: dict[str, Any]) -> str:
    html = _OUTPUT.format(
        still=Markup(still),
        code=_packed_script(script_for(payload)),
        payload=packed(msgspec.json.encode(payload)),
        failure=tr("This is a still copy, since the interactive card could not start here."),
        note=tr("This is a still copy. Trust the notebook, or run the cell, to explore it."),
        loader=Markup(built("loader.js")),
    )
    return str(html)


def embedded_payload(html: str) -> dict[str, Any] | None:
    found = _PAYLOAD.search(html)
    return msgspec.json.decode(unpacked(found[1])) if found else None


def without_card(html: str) -> str:
    """The still copy alone. Any other HTML stays as it is."""
    found = _STILL.match(html)
    return found[1] if found else html


@cache
def built(name: str) -> str:
    return (files("asc_notebook.views.html") / "built" / name).read_text(encoding="utf-8")


@cache
def _packed_script(script: str) -> str:
    return packed(script.encode())
