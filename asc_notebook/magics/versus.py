"""`%%npuprof --vs NAME`."""

import sys
from pathlib import Path
from typing import NamedTuple

from asc_notebook.analysis.compare.comparison import check_usable, compared
from asc_notebook.analysis.compare.significance import MIN_EFFECT
from asc_notebook.api.compare.comparison import Comparison, digest_of
from asc_notebook.api.compare.run_names import source_of
from asc_notebook.api.profile import Profile
from asc_notebook.common.errors import CaptureError, RecordingError
from asc_notebook.common.paths import printable
from asc_notebook.magics.invocation import Invocation
from asc_notebook.tables.digest import Digest

LATEST = "_npucompare"


class Baseline(NamedTuple):
    name: str
    digest: Digest
    source: Path | None


def baseline_of(name: str | None, use: Invocation) -> Baseline | None:
    """Settled before the code runs, so that a typo costs nothing and NAME may be the result's."""
    if name is None:
        return None
    if name not in use.variables and not (name and Path(name).expanduser().exists()):
        use.parser.error(f"--vs {name}: there is no such variable or file")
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
    earlier = f"the earlier {use.name}" if baseline.name == use.name else baseline.name
    try:
        data = compared(
            baseline.digest, digest_of(profile), MIN_EFFECT, (earlier, use.name or "this run")
        )
        names[LATEST] = Comparison(data, (baseline.source,))
    except CaptureError as error:
        names.pop(LATEST, None)
        print(f"There is nothing to compare. {error}", file=sys.stderr)
    use.show(names.get(LATEST, profile))
