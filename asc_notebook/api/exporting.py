"""Exports any result other than a profile."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.api.privacy import redacted_content
from asc_notebook.common.plain_values import plain_value, with_none
from asc_notebook.export.html.page import write_page
from asc_notebook.export.spreadsheet import write_table
from asc_notebook.export.targets import check_target, suffix_of
from asc_notebook.store.atomic import replacing
from asc_notebook.views.core.view import MIME_TYPE


def export_result(
    result: Any,
    path: str | os.PathLike[str],
    redact: bool,
    *,
    table: pd.DataFrame | None = None,
    document: object = None,
    sources: Sequence[str | Path | None] = (),
    known: object = None,
    overwrite: bool = False,
) -> Path:
    """Write whatever displays in a cell as HTML, its `table` as CSV, and its `document` as JSON.

    `sources` are the paths of its captures, and `known` their `info`: redaction learns from both.
    """
    target = Path(path).expanduser()
    forms = {".html": result, ".csv": table, ".json": document}
    if target.name.lower().endswith(".trace.json"):
        raise ValueError(f"{target} cannot be written: only a profile exports as a trace.")
    suffix = suffix_of(target, (suffix for suffix, form in forms.items() if form is not None))
    check_target(target, sources, overwrite)

    def shareable(content: Any) -> Any:
        return redacted_content(content, sources, known) if redact else content

    with replacing(target) as file:
        if suffix == ".csv" and table is not None:
            texts = table.select_dtypes(exclude=["number", "bool"])
            write_table(table.assign(**shareable(with_none(texts).to_dict("list"))), file)
        elif suffix == ".json":
            plain = shareable(msgspec.to_builtins(document, enc_hook=plain_value))
            file.write(msgspec.json.format(msgspec.json.encode(plain), indent=1) + b"\n")
        else:
            bundle = result._repr_mimebundle_()
            payload, text = shareable([bundle[MIME_TYPE], bundle["text/plain"]])
            write_page(payload, text, file)
    return target
