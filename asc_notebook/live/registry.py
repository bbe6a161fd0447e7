"""Which profiles the browser can still ask about, without keeping them all alive."""

import secrets
import threading
from collections import OrderedDict
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakValueDictionary

from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.profile.indexes import Indexes

if TYPE_CHECKING:
    from asc_notebook.views.drilldown.widget import DrillDown

# This many profiles stay alive, and indexed, even if no variable refers to them.
RECENT_PROFILES = 4
# JupyterLab may deliver messages on another thread than the one that runs cells.
LOCK = threading.RLock()

_links: WeakKeyDictionary[ProfileData, str] = WeakKeyDictionary()
_profiles: WeakValueDictionary[str, ProfileData] = WeakValueDictionary()
_recent: OrderedDict[str, Indexes] = OrderedDict()
_drilldowns: dict[str, "DrillDown"] = {}
# The user holds the drill-downs that `explore()` returned, so they are not ours to close.
_handed_out: WeakValueDictionary[str, "DrillDown"] = WeakValueDictionary()


def indexes_of(data: ProfileData) -> Indexes:
    """Count the profile as the most recent, and let the oldest go."""
    with LOCK:
        if data not in _links:
            _links[data] = secrets.token_hex(12)
            _profiles[_links[data]] = data
        link = _links[data]
        _recent.setdefault(link, Indexes(data, link))
        _recent.move_to_end(link)
        while len(_recent) > RECENT_PROFILES:
            oldest, _ = _recent.popitem(last=False)
            if oldest in _drilldowns:
                _drilldowns.pop(oldest).close()
        return _recent[link]


def find(link: str) -> Indexes | None:
    data = _profiles.get(link)
    return None if data is None else indexes_of(data)


def drilldown_of(indexes: Indexes, hand_out: bool = False) -> "DrillDown":
    """A profile has one drill-down, so that `explore().selection` is what its card has selected."""
    from asc_notebook.views.drilldown.widget import DrillDown

    link = indexes.link or ""
    with LOCK:
        found = _handed_out.get(link) or _drilldowns.pop(link, None)
        if found is None or found.comm is None:
            found = DrillDown(indexes)
        (_handed_out if hand_out or link in _handed_out else _drilldowns)[link] = found
        return found


def open_drilldown(link: str) -> "DrillDown | None":
    return _handed_out.get(link) or _drilldowns.get(link)
