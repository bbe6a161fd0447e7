"""Run notebooks in a real kernel, and print what their cells show or save it into them.

python notebooks/run.py notebooks/quickstart.ipynb
python notebooks/run.py --save notebooks/*.ipynb
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from traitlets.config import Config

from asc_notebook.views.core.view import MIME_TYPE
from asc_notebook.views.html.embedding import without_card


def executed(path: Path) -> NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    with TemporaryDirectory() as sockets:
        # Over TCP, ipykernel warns at every start that nothing is encrypted.
        local = {"transport": "ipc", "ip": f"{sockets}/kernel"} if os.name == "posix" else {}
        NotebookClient(
            notebook,
            config=Config(KernelManager=Config(local)),
            timeout=600,
            record_timing=False,
            store_widget_state=False,
            resources={"metadata": {"path": path.parent}},
        ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = lasting(cell.outputs)
    return notebook


def lasting(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Without emptied progress lines, and with each result as its still copy and text only.

    Its interactive form is many times larger, and shows only once the notebook is trusted.
    """
    for output in outputs:
        # IPython reports success for a cell whose result failed to display.
        if output.output_type == "error":
            raise SystemExit("\n".join(output.traceback))
        forms = output.get("data", {})
        forms.pop(MIME_TYPE, None)
        if "text/html" in forms:
            forms["text/html"] = without_card(forms["text/html"])
    return [output for output in outputs if output.get("text") or output.get("data")]


def print_outputs(notebook: NotebookNode) -> None:
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            text = output.get("text") or output.data.get("text/plain", "")
            print(text.rstrip(), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--save", action="store_true", help="replace the saved outputs")
    arguments = parser.parse_args()
    for path in arguments.notebooks:
        notebook = executed(path)
        if arguments.save:
            nbformat.write(notebook, path)
            print(f"Saved {path}")
        else:
            print_outputs(notebook)


if __name__ == "__main__":
    main()
