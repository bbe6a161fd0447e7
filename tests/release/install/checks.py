"""What has to hold after any way of installing."""

import re

from asc_notebook.views.core.view import MIME_TYPE

SET_UP = "%load_ext asc_notebook\nimport torch\nx = torch.ones(64, 64)"
CELL = "%%npuprof prof --device cpu --repeat 3\ny = x @ x"


def check_the_extension_is_enabled(environment):
    listing = re.sub(r"\x1b\[\d+m", "", environment.run("jupyter", "labextension", "list"))
    (place,) = (part for part in listing.split("\n\n") if "asc-notebook" in part)
    assert f"{environment.prefix}/share/jupyter/labextensions" in place
    assert re.search(r"^\s*asc-notebook v\S+ enabled OK", place, re.MULTILINE), listing


def check_a_cell_is_profiled(environment):
    with environment.kernel() as kernel:
        kernel.ok(SET_UP)
        (card,) = kernel.ok(CELL).displays
        assert {MIME_TYPE, "text/html", "text/plain"} <= set(card)
        assert kernel.value("prof.ops.line[prof.ops.name == 'aten::mm'].tolist()") == [2, 2, 2]
        assert kernel.value("__import__('asc_notebook').__file__").startswith(
            str(environment.prefix)
        )
