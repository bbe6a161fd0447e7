"""Exports any result other than a profile."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from asc_notebook.analysis.redaction import Redactor
from asc_notebook.api.privacy import local_identity
from asc_notebook.export.page import write_page
from asc_notebook.export.redacted_payload import with_texts
from asc_notebook.export.spreadsheet import write_table
from asc_notebook.export.targets import check_target, suffix_of
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.plain import plain_value, with_none
from asc_notebook.views.view import MIME_TYPE


def export_result(
    result: Any,
    path: str | os.PathLike[str],
    redact: bool,
    *,
    table: pd.DataFrame | None = None,
    document: object = None,
    sources: Iterable[str | Path | None] = (),
) -> Path:
    """Write whatever displays in a cell as HTML, its `table` as CSV, and its `document` as JSON."""
    target = Path(path).expanduser()
    forms = {".html": result, ".csv": table, ".json": document}
    if target.name.lower().endswith(".trace.json"):
        raise ValueError(f"{target} cannot be written: only a profile exports as a trace.")
    suffix = suffix_of(target, (suffix for suffix, form in forms.items() if form is not None))
    check_target(target, sources)
    with replacing(target) as file:
        if suffix == ".csv" and table is not None:
            texts = table.select_dtypes(exclude=["number", "bool"])
            cells = _shareable(with_none(texts).to_dict("list"), redact)
            write_table(table.assign(**cells), file)
        elif suffix == ".json":
            plain = _shareable(msgspec.to_builtins(document, enc_hook=plain_value), redact)
            file.write(msgspec.json.format(msgspec.json.encode(plain), indent=1) + b"\n")
        else:
            bundle = result._repr_mimebundle_()
            payload, text = _shareable([bundle[MIME_TYPE], bundle["text/plain"]], redact)
            write_page(payload, text, file)
    return target


def _shareable(content: Any, redact: bool) -> Any:
    if not redact:
        return content
    texts: list[str] = []
    with_texts(content, lambda text: texts.append(text) or text)  # type: ignore[func-returns-value]
    return with_texts(content, Redactor(*local_identity(), texts).text)
