"""Points out our own options where they follow the script, and so go to it."""

import os
import re
import sys
from collections.abc import Collection
from importlib.machinery import PathFinder
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.record.workloads.scripts import Script


def warn_of_late_options(script: Script, unused: Collection[str]) -> None:
    """`unused` are the flags of our options that were not given before the script."""
    flags = dict.fromkeys(word.partition("=")[0] for word in script.arguments)
    late = [flag for flag in flags if flag.startswith("--") and flag in unused]
    # Under the user's own torchrun, every rank comes here.
    if not late or os.environ.get("LOCAL_RANK", "0") != "0":
        return
    mentioned = re.findall(r"--[\w-]+", _text(script))
    if late := [flag for flag in late if flag not in mentioned]:
        message = tr(
            "{script} is given {options}, as is all that follows it. Options for the profiler go "
            "before the script."
        )
        print(message.format(script=script.name, options=listed(late)), file=sys.stderr)


def _text(script: Script) -> str:
    file = script.path or _module_file(script.name)
    try:
        return file.read_text("latin-1") if file else ""
    except OSError:
        return ""


def _module_file(name: str) -> Path | None:
    """Return the file that `python -m` runs, without importing the packages around it."""
    folders, file = [str(Path.cwd()), *sys.path], None
    for part in (*name.split("."), "__main__"):
        if spec := PathFinder.find_spec(part, folders):
            file = spec.origin
        folders = list(spec.submodule_search_locations or ()) if spec else []
    return Path(file) if file else None
