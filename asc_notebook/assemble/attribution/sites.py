"""Where in the Python program each operator ran."""

from dataclasses import dataclass, field
from typing import NamedTuple

from asc_notebook.algorithms.forest import Integers


class Site(NamedTuple):
    """A call stack, innermost frame first, and the innermost line of the user's own code in it."""

    stack: str | None = None
    file: str | None = None
    line: int | None = None


@dataclass
class Sites:
    """`site` and `module` have a position in the lists for each operator, or -1."""

    site: Integers
    module: Integers
    sites: list[Site] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)
    # The module that each one was first called from.
    module_parents: dict[str, str] = field(default_factory=dict)
