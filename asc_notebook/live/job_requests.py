"""What the browser may ask about a job of many ranks."""

from collections.abc import Callable
from typing import Any

from asc_notebook.common.errors import CaptureError
from asc_notebook.live import registry, requests
from asc_notebook.live.requests import Context, Reply, absolute
from asc_notebook.views.cluster.job import RankIndexes
from asc_notebook.views.cluster.timeline import join_table, ranks_view, span_report, stretch_report
from asc_notebook.views.core.view import bounded
from asc_notebook.views.profile.advice import advised_overview
from asc_notebook.views.profile.card import TABS, card_payload


def window(indexes: RankIndexes, context: Context, start: float, end: float, **rest: Any) -> Reply:
    reply = requests.window(indexes, context, start, end, **rest)
    reply["tables"]["joins"] = join_table(indexes, *absolute(indexes, start, end))
    return reply


def span(indexes: RankIndexes, context: Context, span: int) -> Reply:
    return span_report(indexes, span)


def stretch(indexes: RankIndexes, context: Context, start: float, end: float) -> Reply:
    return stretch_report(indexes, *absolute(indexes, start, end))


def timeline(indexes: RankIndexes, context: Context) -> Reply:
    """The whole timeline, in place of the outline that a card is made with."""
    return {"panel": ranks_view(registry.indexes_of(indexes.job.timeline()))._panel(1)}


def rank(indexes: RankIndexes, context: Context, rank: int) -> Reply:
    """A rank's card, which then asks its own questions."""
    ((_, data),) = indexes.job.read([rank])
    if isinstance(data, str):
        raise CaptureError(data)
    content = bounded(advised_overview(data))
    return {"card": card_payload(registry.indexes_of(data), content, TABS, 1)}


JOB_REQUESTS: dict[str, Callable[..., Reply]] = {
    handler.__name__: handler
    for handler in (window, span, stretch, requests.search, requests.match, timeline, rank)
}
