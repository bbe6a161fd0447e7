"""`profile()`: records a block of code."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, TracebackType

from asc_notebook.api.arguments import checked
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import Guard, drop_own_frames, uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.record.options import DEFAULT_MAX_OPS, RecordOptions, package_names


class Recording:
    """What `with profile() as run` binds. After the block, `run.profile` is the result."""

    def __init__(self, options: RecordOptions) -> None:
        self._options = options
        self._recording: CodeRecording | None = None
        self._guard: Guard | None = None

    @property
    def profile(self) -> Profile:
        """The result. If the block raised, it covers what ran until then."""
        if self._recording is None or self._recording.result is None:
            raise RecordingError(
                tr("There is no profile until the `with` block has been recorded.")
            )
        return self._recording.result

    def __enter__(self) -> "Recording":
        earlier = self._recording
        try:
            self._begin(sys._getframe(1))
        except BaseException:
            # An interrupt that was held until the start was complete. No `__exit__` will follow.
            if self._recording is not earlier:
                self._abandon()
            raise
        return self

    @uninterrupted
    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        assert self._recording is not None
        self._release_guard()
        drop_own_frames(error)
        self._recording.finish(error)

    @uninterrupted
    def _begin(self, caller: FrameType) -> None:
        recording = CodeRecording(self._options)
        recording.begin(None)
        self._recording, self._guard = recording, Guard.claim()
        if self._guard:
            self._guard.statement = caller, caller.f_lineno

    @uninterrupted
    def _abandon(self) -> None:
        assert self._recording is not None
        self._release_guard()
        self._recording.abandon()

    def _release_guard(self) -> None:
        if self._guard:
            self._guard.statement = None
            self._guard.release()
            self._guard = None


@checked
def profile(
    *,
    device: str = "auto",
    skip: int = 0,
    steps: int | None = None,
    max_ops: int = DEFAULT_MAX_OPS,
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
    overwrite: bool = False,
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
        max_ops=max_ops,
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
        overwrite=overwrite,
        keep_raw=None if keep_raw is None else Path(keep_raw).expanduser().absolute(),
    )
    return Recording(options)
