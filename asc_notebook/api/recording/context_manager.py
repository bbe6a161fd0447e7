"""`profile()`: records a block of code."""

import sys
import threading
from collections.abc import Iterable
from types import FrameType

from asc_notebook.api.arguments import FilePath, checked
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import Guard, drop_own_frames, uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.record.options import DEFAULT_MAX_OPS, RecordOptions
from asc_notebook.record.recorder import Recorder

# A server may get two requests to start, or to stop, at once.
_SWITCHING = threading.RLock()


class Recording:
    """What `with profile() as run` binds. After the block, `run.profile` is the result.

    Example:
        >>> with an.profile() as run:
        ...     y = model(x)
        >>> table = run.profile.top()
    """

    def __init__(self, options: RecordOptions) -> None:
        self._options = options
        self._recording: CodeRecording | None = None
        self._guard: Guard | None = None
        self._is_open = False

    @property
    def profile(self) -> Profile:
        """The Profile of the block. If the block raised, it covers what ran until then."""
        if self._recording is None or self._recording.result is None:
            message = tr("There is no profile until the `with` block has been recorded.")
            raise RecordingError(message)
        return self._recording.result

    def __enter__(self) -> "Recording":
        earlier = self._recording
        try:
            self._begin(sys._getframe(1))
        except BaseException:
            # A held interrupt arrives once the profiler has started, and no `__exit__` follows.
            if self._recording is not earlier:
                self._abandon()
            raise
        return self

    @uninterrupted
    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with _SWITCHING:
            if not (self._recording and self._is_open):
                raise RecordingError(tr("This recording has not begun, or has already ended."))
            if Recorder.active:
                Recorder.active.check_can_end()
            self._is_open = False
        self._release_guard()
        drop_own_frames(error)
        self._recording.finish(error)

    @uninterrupted
    def _begin(self, caller: FrameType) -> None:
        with _SWITCHING:
            recording = CodeRecording(self._options)
            recording.begin(None)
            self._recording, self._guard, self._is_open = recording, Guard.claim(), True
        if self._guard:
            self._guard.statement = caller, caller.f_lineno

    @uninterrupted
    def _abandon(self) -> None:
        assert self._recording is not None
        self._is_open = False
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
    save: FilePath | None = None,
    overwrite: bool = False,
    keep_raw: FilePath | None = None,
) -> Recording:
    """Profile a block of code. The keywords are the options of `%%npuprof`.

    A block cannot be run twice, so there is no `repeat` or `warmup`: write a loop, and leave its
    first rounds out with `skip`. Steps come from calls of `step()`, else from optimizers, else, if
    there is no backward pass, from the calls of the outermost model. Other threads are recorded
    too, and give the steps if the block's own thread gives none.

    Args:
        device: What to measure: auto, npu[:N], cuda[:N] or cpu. Tensors are never moved.
        skip: How many steps to leave unrecorded at the start.
        steps: The most steps to record, while the code runs on. The default is 20, or all if
            the steps are the calls of a model.
        max_ops: Stop recording after about this many operator calls.
        level: NPU only. 0 records kernel names and times. 1 adds types, shapes, counters and
            CANN calls. 2 adds runtime calls and AI CPU detail.
        metrics: NPU only. The group of AI Core counters, by default PipeUtilization.
        l2_cache: NPU only. Also record each kernel's L2 cache hit rate.
        gc: Also record Python's garbage collections.
        shapes: Record the shapes of operators' inputs.
        memory: Record allocations, and HBM bandwidth on the NPU.
        lines: Record lines and modules. This slows pure Python.
        include: The import names of installed packages whose lines count as your own.
        graph: Record the flow of tensors. It inflates host times.
        save: A `.npuprof` file to save the result in. If several ranks of a job name the same one,
            it becomes a folder with a file for each.
        overwrite: Let `save` replace a file that no rerun wrote.
        keep_raw: A folder in which to keep the profiler's own files.

    Returns:
        A context manager. After the block, its `profile` is the result.

    Raises:
        ValueError: An option has a value that cannot work.
        RecordingError: The profiler cannot start when the block is entered, or gives no result.

    Example:
        >>> with an.profile(skip=2, steps=3) as run:
        ...     for _ in range(5):
        ...         y = model(x)
        ...         an.step()
        >>> run.profile.steps.step.tolist()
        [2, 3, 4]
    """
    return Recording(RecordOptions(**locals()))
