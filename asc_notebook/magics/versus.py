"""`%%npuprof --vs NAME`."""

import sys
from pathlib import Path

from asc_notebook.analysis.comparison import check_usable, compared
from asc_notebook.analysis.significance import MIN_EFFECT
from asc_notebook.api.comparison import Comparison, digest_of
from asc_notebook.api.result import Profile
from asc_notebook.magics.invocation import Invocation
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.errors import CaptureError, RecordingError

LATEST = "_npucompare"


def baseline_of(name: str | None, use: Invocation) -> Digest | None:
    """Settled before the code runs, so that a typo costs nothing and NAME may be the result's."""
    if name is None:
        return None
    if name not in use.variables and not (name and Path(name).expanduser().exists()):
        use.parser.error(f"--vs {name}: there is no such variable or file")
    try:
        baseline = digest_of(use.variables.get(name, name))
        check_usable("The baseline", baseline)
    except (CaptureError, RecordingError, TypeError) as error:
        use.parser.error(f"--vs {name}: {str(error).rstrip('.')}")
    return baseline


def deliver_change(baseline: Digest, profile: Profile, use: Invocation) -> None:
    use.store(profile)
    names = use.shell.user_ns
    try:
        names[LATEST] = Comparison(compared(baseline, digest_of(profile), MIN_EFFECT))
    except CaptureError as error:
        names.pop(LATEST, None)
        print(f"There is nothing to compare. {error}", file=sys.stderr)
    use.show(names.get(LATEST, profile))
