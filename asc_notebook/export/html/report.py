"""A profile as an HTML report: the notebook's card, with the detail that a file has room for."""

from collections.abc import Collection
from typing import Any, BinaryIO

from asc_notebook.common.messages import tr
from asc_notebook.export.html.page import write_page
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.plain_text import overview_text
from asc_notebook.views.core.view import bounded
from asc_notebook.views.profile.advice import advised_overview
from asc_notebook.views.profile.card import TABS, card_payload
from asc_notebook.views.profile.indexes import Indexes

# A report cannot ask Python for more, so it carries this many times an output's bars and calls.
_DETAIL = 20


def write_report(data: ProfileData, file: BinaryIO, without: Collection[str] = ()) -> None:
    """`without` has the ids of tabs to leave out, as in `card.TABS`."""
    write_page(*report_payload(data, _DETAIL, without), file)


def report_payload(
    data: ProfileData, detail: float, without: Collection[str] = ()
) -> tuple[dict[str, Any], str]:
    """Return the card, and the text for a browser without scripts."""
    indexes, content = Indexes(data), bounded(advised_overview(data))
    if data.info.get("redacted"):
        text = tr("Home folders, user and host names and source text were left out of this report.")
        content.notices.append(Notice("info", text))
    wanted = {name: tab for name, tab in TABS.items() if name not in without}
    return card_payload(indexes, content, wanted, detail), overview_text(content)
