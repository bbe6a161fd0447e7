"""`%npurun`."""

import os
import sys
from typing import Any

from IPython.core import magic
from IPython.core.error import UsageError

from asc_notebook.api.recording.late_options import warn_of_late_options
from asc_notebook.api.recording.launching import LaunchedScript
from asc_notebook.api.recording.options import (
    COMMAND_OPTIONS,
    command_flags,
    magic_flag,
    recording_options,
)
from asc_notebook.api.recording.scripts import Script
from asc_notebook.common.errors import RecordingError
from asc_notebook.common.interrupts import uninterrupted
from asc_notebook.common.messages import prose, tr
from asc_notebook.magics.arguments import Parser
from asc_notebook.magics.cell import LocalNames
from asc_notebook.magics.invocation import Invocation
from asc_notebook.magics.manual import Manual

_PARSER = Parser("npurun", has_cell_form=False)
_PARSER.add_argument("--nproc", type=int, default=1, metavar="N", help=tr("Start N ranks."))
_PARSER.add_argument("-m", action="store_true", help=tr("SCRIPT is a module, as for python -m."))
for _name in COMMAND_OPTIONS:
    _flags, _option = command_flags(_name)
    _keywords = magic_flag(_name)[1]
    _keywords["help"] = _option.command_help or _option.help
    _PARSER.add_argument(*_flags, **_keywords)
_PARSER.add_quiet()

_MANUAL = Manual(
    summary=tr("Profile a script in new processes, as one rank or as several."),
    usage="""
        %npurun [OPTIONS] SCRIPT [ARGS]

        %npurun [OPTIONS] -m MODULE [ARGS]
    """,
    about=[
        tr(
            "torch's launcher starts the ranks, as ``torchrun`` would. They have torch_npu's task "
            "queue on, which a notebook has not, so this is the way to true host timings."
        ),
        tr(
            "The result goes to ``_npurun``: a Profile, or a Cluster if there are several ranks, "
            "for which ``--save`` names a folder. An interrupt or a failed rank ends all "
            "processes, and the result covers what ran."
        ),
    ],
    notes=[
        tr(
            "Options go before the script. Every word may use ``$name`` and ``{expression}``;\n"
            "'single quotes' keep it as it is. No shell is involved."
        )
    ],
    examples="""
        %npurun --skip 2 --steps 5 train.py --epochs 1

        %npurun --nproc 8 --skip 2 --save job.npuprof -m project.train --name "first try"
    """,
)


@magic.magics_class
class RunMagics(magic.Magics):
    @magic.no_var_expand
    @magic.needs_local_scope
    @magic.line_magic
    @uninterrupted
    @_PARSER.documenting(_MANUAL)
    def npurun(self, line: str, local_ns: LocalNames = None) -> Any:
        __tracebackhide__ = True
        use = Invocation(self.shell, _PARSER, line, None, local_ns)
        if not (words := _PARSER.split(use.code, use.variables)):
            _PARSER.error(tr("there is no script to run"))
        flags = use.options
        with use.preparing():
            script = Script(os.path.expanduser(words[0]), tuple(words[1:]), flags["m"])  # noqa: PTH111
            options = recording_options(flags | {"skip": flags["warmup"], "warmup": 0})
            launched = LaunchedScript(script, flags["nproc"], options)
        warn_of_late_options(script, _PARSER.unused_flags(line.rstrip().removesuffix(use.code)))
        kept = tr("What was recorded is in _npurun.")
        try:
            launched.run()
        except RecordingError as error:
            raise UsageError(prose(str(error), kept if launched.result else None)) from None
        except KeyboardInterrupt:
            if launched.result:
                print(kept, file=sys.stderr)
            raise
        finally:
            launched.remove_files_at_exit()
            use.deliver(launched.result)
