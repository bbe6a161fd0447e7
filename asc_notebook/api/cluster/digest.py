"""A cluster as a side of a comparison."""

from typing import cast

from asc_notebook.analysis.compare.job_digest import job_digest
from asc_notebook.analysis.compare.rank_digest import only_main_kind
from asc_notebook.analysis.profile.kind_words import ADJECTIVES
from asc_notebook.tables.cluster import ClusterData
from asc_notebook.tables.digest import Doubt
from asc_notebook.tables.job_digest import JobDigest
from asc_notebook.tables.problems import Severity
from asc_notebook.views.cluster.text import notices


def cluster_digest(data: ClusterData, *, redact: bool = False) -> JobDigest:
    """Return what a comparison needs of a job. With `redact`, its lines have no source text."""
    # A comparison judges every kind of step that the ranks' digests have.
    outdated = tuple(map(only_main_kind, ADJECTIVES)) if data.digests else ()
    kept = [notice for notice in notices(data) if not notice.text.endswith(outdated)]
    doubts = [Doubt(cast(Severity, notice.severity), notice.text) for notice in kept]
    return job_digest(data, doubts, shows_code=not redact)
