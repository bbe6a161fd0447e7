"""A cluster as an HTML report: its card, with the timeline and the cards of its notable ranks."""

from collections.abc import Iterable, Iterator
from typing import Any

from asc_notebook.export.html.report import report_payload
from asc_notebook.views.cluster.card import JobCard
from asc_notebook.views.cluster.job import RankTimeline, ReadRank, ShownJob

# The ranks' cards share the room of so many outputs, and the timeline gets as much again.
_DETAIL = 8


def job_report(job: ShownJob, profiles: Iterable[ReadRank]) -> tuple[dict[str, Any], str]:
    """Return the payload, and the text for a browser without scripts."""
    cards: dict[str, Any] = {}

    def drawing_cards() -> Iterator[ReadRank]:
        """Each rank is read once, for both its card and its lanes."""
        for rank, profile in profiles:
            if not isinstance(profile, str):
                cards[str(rank)] = report_payload(profile, _DETAIL / len(job.notable))[0]
            yield rank, profile
            del profile

    card = JobCard(RankTimeline(job, job.notable, drawing_cards()).indexes())
    return card.payload(_DETAIL) | {"cards": cards}, card.text()
