"""A result as HTML that needs no script, for GitHub and for untrusted notebooks."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jinja2

from asc_notebook.common.language import LANGUAGE_TAG
from asc_notebook.common.messages import tr
from asc_notebook.views.core.overview import Overview
from asc_notebook.views.core.text_table import TextTable


class StillPlot(NamedTuple):
    """`png` is in base64. It is empty if there is no plot, and then `note` says why."""

    title: str
    png: str
    note: str


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("asc_notebook.views.html", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("still.html", globals={"tr": tr, "language": LANGUAGE_TAG})


def still_html(content: Overview, parts: Sequence[TextTable | StillPlot]) -> str:
    """The parts stand below the findings, in order."""
    # The verdict's first sentence is set in bold.
    lead, *rest = re.split(r"(?<=\.) (?=[A-Z])|(?<=。)", content.verdict, maxsplit=1)
    return _template().render(content=content, lead=lead, rest="".join(rest), parts=parts)
