"""The package's source, parsed."""

import ast
from functools import cache

from tests.support.requirements import ROOT


@cache
def modules():
    """Each module's syntax tree, by its dotted name."""
    return {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            file.read_text()
        )
        for file in sorted((ROOT / "asc_notebook").rglob("*.py"))
    }
