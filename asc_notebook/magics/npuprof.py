"""`%%npuprof` and `%npuprof`."""

import sys
from pathlib import Path
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, magics_class

from asc_notebook.api.compare.comparison import Baseline
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording
from asc_notebook.api.recording.options import MAGIC_OPTIONS, recording_options
from asc_notebook.common.errors import CaptureError, RecordingError
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import prose, tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.cell import Cell, LocalNames
from asc_notebook.magics.invocation import Invocation, code_magic
from asc_notebook.magics.manual import Manual

_COMPARISON = "_npucompare"
_VS_HELP = tr(
    "Show the change from an earlier profile in place of the card. NAME is a variable or a path. "
    "The Comparison goes to _npucompare."
)
_PARSER = Parser("npuprof")
for _name in MAGIC_OPTIONS:
    _PARSER.add_recording_option(_name)
_PARSER.add_argument("--vs", metavar="NAME", help=_VS_HELP)
_PARSER.add_quiet()

_MANUAL = Manual(
    summary=tr("Profile PyTorch code, and show where its time went."),
    usage="""
        %%npuprof [NAME] [OPTIONS]
        CODE

        %npuprof [OPTIONS] CODE
    """,
    about=[
        tr(
            "The code runs once, as it would without the magic. The Profile goes to the variable "
            "NAME\nand to ``_npuprof``; if the code raises, it covers what ran until then."
        ),
        tr(
            "Steps come from ``--repeat``, else from ``asc_notebook.step()`` calls, else from "
            "optimizer steps. Otherwise, if there is no backward pass, each call of the outermost "
            "model is a step, as each token of ``generate`` is. Failing that, the code is one "
            "step."
        ),
    ],
    notes=[tr("Option values may use ``$name`` and ``{expression}``. The code is never expanded.")],
    examples="""
        %%npuprof prof --skip 2 --steps 5
        for batch, labels in loader:
            loss_fn(model(batch), labels).backward()
            optimizer.step()
            optimizer.zero_grad()

        prof.top(by="op")

        %npuprof --warmup 1 --repeat 10 model(batch);
    """,
)


@magics_class
class ProfileMagics(Magics):
    @code_magic
    @_PARSER.documenting(_MANUAL)
    def npuprof(self, line: str, cell: str | None = None, local_ns: LocalNames = None) -> Any:
        __tracebackhide__ = True
        use = Invocation(self.shell, _PARSER, line, cell, local_ns)
        code = use.compiled(tr("there is no code to profile"))
        with use.explaining_memory():
            return _profile(code, _baseline(use), use)


def _baseline(use: Invocation) -> Baseline | None:
    """Open `--vs` first, so that a typo costs no run and the result may take the same name."""
    if (name := use.options["vs"]) is None:
        return None
    if name not in use.variables and not (name and Path(name).expanduser().exists()):
        _PARSER.error(tr("--vs {name}: there is no such variable or file").format(name=name))
    try:
        return Baseline(name, use.variables.get(name, name))
    except (CaptureError, RecordingError, TypeError) as error:
        cause = str(error).rstrip(".。")
        _PARSER.error(tr("--vs {name}: {cause}").format(name=name, cause=cause))


@uninterrupted
def _profile(code: Cell, baseline: Baseline | None, use: Invocation) -> Any:
    __tracebackhide__ = True
    with use.preparing():
        recording = CodeRecording(recording_options(use.options))
    try:
        return recording.run(code.run, code.statements)
    except RecordingError as error:
        if recording.code_failed:
            raise
        raise UsageError(str(error)) from None
    finally:
        if recording.result is None or baseline is None:
            use.deliver(recording.result)
        elif recording.code_failed:
            _deliver_partial(baseline, recording.result, use)
        else:
            _deliver_change(baseline, recording.result, use)


def _deliver_partial(baseline: Baseline, profile: Profile, use: Invocation) -> None:
    """The profile of a failed cell is not compared, and does not replace the baseline."""
    if baseline.name == use.name:
        message = tr("{name} stays the baseline. What ran is in _npuprof.")
        print(message.format(name=use.name), file=sys.stderr)
        use.name = None
    use.deliver(profile)


def _deliver_change(baseline: Baseline, profile: Profile, use: Invocation) -> None:
    use.store(profile)
    names = use.shell.user_ns
    try:
        names[_COMPARISON] = baseline.compare(profile, use.name)
    except CaptureError as error:
        names.pop(_COMPARISON, None)
        print(prose(tr("There is nothing to compare."), str(error)), file=sys.stderr)
    use.show(names.get(_COMPARISON, profile))
