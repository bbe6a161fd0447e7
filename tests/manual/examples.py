"""Runs the manual's examples. `python -m tests.manual.examples` saves their outputs in the pages.

An example is a `python` or `sh` block with a `text` block right after it. Words after a block's
language, which Markdown does not show, say how to treat it:

    python setup    It is run although no output follows.
    text varies     It holds times, so it is saved but not compared.
    text head=N     Only its first N lines are shown.
"""

import os
import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.kernel import running_kernel
from tests.support.requirements import ROOT

# The first two define the model and the capture that the others use.
_FIRST = ("recording.md", "captures.md")
PAGES = sorted((ROOT / "docs").glob("*.md"), key=lambda page: (page.name not in _FIRST, page.name))
_BLOCKS = re.compile(
    r"^```(?P<language>python|sh)(?P<setup> setup)?\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n```text(?P<words>.*)\n(?P<output>(?:(?!```).*\n)*)```\n)?",
    re.MULTILINE,
)
_WIDE_TABLES = "import pandas; pandas.set_option('display.width', 120, 'display.max_columns', 20)"


class Example(NamedTuple):
    page: Path
    # Where its output stands in the page.
    span: tuple[int, int]
    shown: str
    present: str
    varies: bool


@contextmanager
def _kernel(folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    places = os.pathsep.join(map(str, (ROOT, ROOT / "notebooks")))
    environment = {"PATH": path, "PYTHONPATH": places, "OMP_NUM_THREADS": "1"}
    with running_kernel(folder, env=environment) as kernel:
        kernel.ok(_WIDE_TABLES)
        yield kernel


def _output(reply, words):
    texts = [reply.stdout, *(shown["text/plain"] for shown in reply.displays), reply.value or ""]
    lines = [line.rstrip() for text in texts for line in text.splitlines()]
    if (head := re.search(r"head=(\d+)", words)) and len(lines) > int(head[1]):
        lines = [*lines[: int(head[1])], "…"]
    return "\n".join(lines).strip("\n") + "\n"


def run_examples(folder):
    """They run in one kernel, in order. One that fails raises."""
    with _kernel(folder) as kernel:
        for page in PAGES:
            for block in _BLOCKS.finditer(page.read_text()):
                if not block["setup"] and block["output"] is None:
                    continue
                reply = kernel.ok("%%sh\n" * (block["language"] == "sh") + block["code"])
                if block["output"] is not None:
                    present = _output(reply, block["words"]).replace(f"{folder}/", "")
                    varies = "varies" in block["words"]
                    yield Example(page, block.span("output"), block["output"], present, varies)


def save_outputs():
    with tempfile.TemporaryDirectory() as folder:
        examples = list(run_examples(Path(folder)))
    # From the end, so that the earlier places stay valid.
    for example in reversed(examples):
        text, (start, end) = example.page.read_text(), example.span
        example.page.write_text(text[:start] + example.present + text[end:])


if __name__ == "__main__":
    save_outputs()
