"""`%%npuprof` and `%npuprof`."""

import argparse
import sys
from pathlib import Path
from typing import Any, NamedTuple

from IPython.core.error import UsageError
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
    output_can_be_silenced,
)

from asc_notebook.analysis.compare.comparison import check_usable, compared
from asc_notebook.analysis.compare.significance import MIN_EFFECT
from asc_notebook.api.compare.comparison import Comparison, digest_of, source_of
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.common.errors import CaptureError, RecordingError
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import printable, tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.cell import Cell
from asc_notebook.magics.invocation import Invocation
from asc_notebook.record.options import DEFAULT_MAX_OPS, RecordOptions, check_count
from asc_notebook.tables.digest import Digest


class Baseline(NamedTuple):
    name: str
    digest: Digest
    source: Path | None


def _parser() -> Parser:
    parser = Parser("npuprof")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeat", type=int)
    parser.add_argument("--warmup", type=int, default=0)
    parser.add_argument("--skip", type=int, default=0)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--max-ops", type=int, default=DEFAULT_MAX_OPS)
    parser.add_argument("--level", type=int, default=1)
    parser.add_argument("--metrics")
    parser.add_argument("--l2-cache", action="store_true")
    parser.add_argument("--gc", action="store_true")
    for recorded in ("shapes", "memory", "lines"):
        parser.add_argument(f"--no-{recorded}", dest=recorded, action="store_false")
    parser.add_argument("--include", action="append", default=[])
    parser.add_argument("--graph", action="store_true")
    parser.add_argument("--vs")
    parser.add_argument("--save", type=_path)
    parser.add_argument("--force", dest="overwrite", action="store_true")
    parser.add_argument("--keep-raw", type=_path)
    return parser


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError(tr("the path is empty"))
    return Path(text).expanduser().absolute()


@magics_class
class ProfileMagics(Magics):
    @no_var_expand
    @needs_local_scope
    @output_can_be_silenced
    @line_cell_magic
    def npuprof(
        self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None
    ) -> Any:
        """Profile PyTorch code, and show where its time went.

        Usage::

            %%npuprof [NAME] [OPTIONS]
            CODE

            %npuprof [OPTIONS] CODE

        The code runs once, as it would without the magic. The Profile goes to the variable NAME
        and to ``_npuprof``; if the code raises, it covers what ran until then.

        Steps come from ``--repeat``, else from ``asc_notebook.step()`` calls, else from optimizer
        steps, else the code is one step.

        Options:

        --device DEVICE    What to measure: auto, npu[:N], cuda[:N] or cpu. auto takes the current
                           NPU, then CUDA, then the CPU. Tensors are never moved.
        --repeat N         Run the code N times, each as a step.
        --warmup N         First run it N more times, unrecorded.
        --skip N           Leave the first N steps unrecorded.
        --steps N          Record N steps at most, while the code runs on. The default is 20, or
                           all repeats.
        --max-ops N        Stop recording after about N operator calls, while the code runs on.
                           The default is 250000, which takes about 2 GB to read.
        --level N          NPU only. 0: kernel names and times. 1 (default): also types, shapes,
                           counters and CANN calls. 2: also runtime calls and AI CPU detail.
        --metrics GROUP    NPU only. The AI Core counters: PipeUtilization (default),
                           ArithmeticUtilization, Memory, MemoryL0, MemoryUB,
                           ResourceConflictRatio, L2Cache, MemoryAccess or none.
        --l2-cache         NPU only. Also record each kernel's L2 cache hit rate.
        --gc               Also record Python's garbage collections (NPU: of 1 ms or more).
        --no-shapes        Do not record the shapes of operators' inputs.
        --no-memory        Do not record allocations, nor HBM bandwidth on the NPU.
        --no-lines         Do not record lines and modules. Use it when much of the time is in
                           pure Python, which line tracing slows.
        --include PACKAGE  Count this installed package's lines as your own. May be repeated.
        --graph            Record the flow of tensors, for ``graph()``. It inflates host times.
        --vs NAME          Show the change from an earlier profile in place of the card. NAME is a
                           variable or a path. The Comparison goes to ``_npucompare``.
        --save PATH        Save the result as a .npuprof file.
        --force            Let --save replace a file that asc_notebook did not write.
        --keep-raw DIR     Keep the profiler's own files in a new folder inside DIR.
        -q, --quiet        Display nothing.

        Option values may use ``$name`` and ``{expression}``. The code is never expanded.

        Examples::

            %%npuprof prof --skip 2 --steps 5
            for batch, labels in loader:
                loss_fn(model(batch), labels).backward()
                optimizer.step()
                optimizer.zero_grad()

            prof.top(by="op")

            %npuprof --warmup 1 --repeat 10 model(batch);
        """
        __tracebackhide__ = True
        use = Invocation(self.shell, _parser(), line, cell, local_ns)
        code = use.compiled("profile")
        return _profile(code, baseline_of(use.options.pop("vs"), use), use)


@uninterrupted
def _profile(code: Cell, baseline: Baseline | None, use: Invocation) -> Any:
    __tracebackhide__ = True
    settings = use.options
    with use.preparing():
        check_count("warmup", warmup := settings.pop("warmup"), 0)
        options = RecordOptions(include=tuple(settings.pop("include")), **settings)
        recording = CodeRecording(options)
    try:
        return recording.run(code.run, warmup)
    except RecordingError as error:
        if recording.code_failed:
            raise
        raise UsageError(str(error)) from None
    finally:
        if recording.result is not None and baseline and not recording.code_failed:
            deliver_change(baseline, recording.result, use)
        else:
            if recording.result is not None and baseline and baseline.name == use.name:
                print(
                    tr("{name} stays the baseline. What ran is in _npuprof.").format(name=use.name),
                    file=sys.stderr,
                )
                use.name = None
            use.deliver(recording.result)


LATEST = "_npucompare"


def baseline_of(name: str | None, use: Invocation) -> Baseline | None:
    """Settled before the code runs, so that a typo costs nothing and NAME may be the result's."""
    if name is None:
        return None
    if name not in use.variables and not (name and Path(name).expanduser().exists()):
        use.parser.error(tr("--vs {name}: there is no such variable or file").format(name=name))
    side = use.variables.get(name, name)
    try:
        digest = digest_of(side)
        check_usable("The baseline", digest)
    except (CaptureError, RecordingError, TypeError) as error:
        use.parser.error(f"--vs {name}: {str(error).rstrip('.')}")
    return Baseline(printable(name), digest, source_of(side))


def deliver_change(baseline: Baseline, profile: Profile, use: Invocation) -> None:
    use.store(profile)
    names = use.shell.user_ns
    earlier = (
        tr("the earlier {name}").format(name=use.name)
        if baseline.name == use.name
        else baseline.name
    )
    try:
        data = compared(
            baseline.digest, digest_of(profile), MIN_EFFECT, (earlier, use.name or "this run")
        )
        names[LATEST] = Comparison(data, (baseline.source,))
    except CaptureError as error:
        names.pop(LATEST, None)
        print(tr("There is nothing to compare. {error}").format(error=error), file=sys.stderr)
    use.show(names.get(LATEST, profile))
