"""`profile()`: records a block of code."""

import os
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType

from asc_notebook.api.code_recording import CodeRecording
from asc_notebook.api.result import Profile
from asc_notebook.record.options import RecordOptions, package_names
from asc_notebook.tables.errors import RecordingError


class Recording:
    """What `with profile() as run` binds. After the block, `run.profile` is the result."""

    def __init__(self, options: RecordOptions) -> None:
        self._options = options
        self._recording: CodeRecording | None = None

    @property
    def profile(self) -> Profile:
        """The result. If the block raised, it covers what ran until then."""
        if self._recording is None or self._recording.result is None:
            raise RecordingError("There is no profile until the `with` block has been recorded.")
        return self._recording.result

    def __enter__(self) -> "Recording":
        recording = CodeRecording(self._options)
        recording.begin(None)
        self._recording = recording
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._recording is not None
        self._recording.finish(error)


def profile(
    *,
    device: str = "auto",
    skip: int = 0,
    steps: int | None = None,
    level: int = 1,
    metrics: str | None = None,
    l2_cache: bool = False,
    gc: bool = False,
    shapes: bool = True,
    memory: bool = True,
    lines: bool = True,
    include: str | Iterable[str] = (),
    graph: bool = False,
    save: str | os.PathLike[str] | None = None,
    keep_raw: str | os.PathLike[str] | None = None,
) -> Recording:
    """Profile a block of code. The keywords are the options of `%%npuprof`.

        with an.profile(skip=2, steps=5) as run:
            train(model)
        run.profile.top()

    A block cannot be run twice, so there is no `repeat` or `warmup`: write a loop that calls
    `step()`, and leave its first rounds out with `skip`.
    """
    options = RecordOptions(
        device=str(device),
        skip=skip,
        steps=steps,
        level=level,
        metrics=metrics,
        l2_cache=l2_cache,
        gc=gc,
        shapes=shapes,
        memory=memory,
        lines=lines,
        include=package_names(include),
        graph=graph,
        save=None if save is None else Path(save).expanduser().absolute(),
        keep_raw=None if keep_raw is None else Path(keep_raw).expanduser().absolute(),
    )
    return Recording(options)
