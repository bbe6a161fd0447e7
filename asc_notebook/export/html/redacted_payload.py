"""Redacts what a result has already drawn, for results that are not a profile."""

from collections.abc import Callable
from typing import Any

import msgspec

from asc_notebook.views.core import columns


def with_texts(node: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every text of a payload, also to those packed into its tables."""
    if isinstance(node, str):
        return change(node)
    if isinstance(node, list | tuple):
        return [with_texts(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    # A column of a table, as `columns.saved` wrote it.
    if node.keys() >= {"type", "data"} and isinstance(node["data"], str):
        return node | {"texts": _repacked(node["texts"], change)} if "texts" in node else node
    if node.get("kind") == "plot" and "figure" in node:
        figure = with_texts(msgspec.json.decode(node["figure"]), change)
        rest = {key: value for key, value in node.items() if key != "figure"}
        return with_texts(rest, change) | {"figure": msgspec.json.encode(figure).decode()}
    # A version such as 8.0.0.1 would pass for an address.
    return {
        key: item if key == "versions" else with_texts(item, change) for key, item in node.items()
    }


def _repacked(packed: str, change: Callable[[str], str]) -> str:
    texts = with_texts(msgspec.json.decode(columns.unpacked(packed)), change)
    return columns.packed(msgspec.json.encode(texts))
