"""Records which tensors each operator read and wrote, with torch's execution trace observer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.record.patches.output_capture import captured_output
from asc_notebook.record.torch_import import import_torch
from asc_notebook.tables.problems import Problems


@contextmanager
def observing_tensors(file: Path, problems: Problems) -> Iterator[None]:
    observer = import_torch().profiler.ExecutionTraceObserver()
    with captured_output([]):
        observer.register_callback(str(file))
        observer.start()
    # With another observer registered, torch reports success and writes to that one's file.
    if not file.exists():
        message = tr("No dataflow was recorded: another execution trace observer is in use.")
        problems.warning(message)
        # Otherwise this object's destructor would unregister the other observer.
        observer._registered = False
        yield
        return
    message = tr(
        "Recording dataflow slows every operator call, so host times are inflated. Record without "
        "--graph to time the host."
    )
    problems.warning(message)
    try:
        yield
    finally:
        with captured_output([]):
            observer.stop()
            observer.unregister_callback()
