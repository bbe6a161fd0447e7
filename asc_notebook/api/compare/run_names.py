"""What a comparison calls its two runs."""

import os
from collections.abc import Mapping
from pathlib import Path

from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.context_manager import Recording
from asc_notebook.common.paths import printable


def source_of(side: object) -> Path | None:
    """The file or folder that a side was opened from."""
    if isinstance(side, Recording):
        side = side.profile
    if isinstance(side, Profile):
        # A live recording was opened from a temporary folder, which is gone.
        opened = side._data.opened_from
        side = opened if opened and (opened.exists() or not side.info["live"]) else None
    return Path(side).expanduser().absolute() if isinstance(side, str | os.PathLike) else None


def run_names(baseline: object, current: object, variables: Mapping[str, object]) -> list[str]:
    """As much of a run's path as tells it from the other, else the variable that holds it."""
    paths = [source_of(side) for side in (baseline, current)]
    parts = [path.parts if path else () for path in paths]
    differing = (n for n in range(1, max(map(len, parts)) + 1) if parts[0][-n:] != parts[1][-n:])
    kept = next(differing, 1)
    return [
        printable(str(Path(*tail[-kept:]))) if tail else _variable(side, variables)
        for side, tail in zip((baseline, current), parts, strict=True)
    ]


def _variable(side: object, variables: Mapping[str, object]) -> str:
    holders = (name for name, value in list(variables.items()) if value is side)
    return next((name for name in holders if not name.startswith("_")), "")
