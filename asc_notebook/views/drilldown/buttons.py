"""A button on which a double click counts once, with no script of ours in the browser."""

from datetime import datetime
from typing import Any

import ipywidgets as widgets

# This is the longest double click that Windows and macOS know by default.
DOUBLE_CLICK_S = 0.5


class OnceButton(widgets.Button):
    """The first click changes what the button means, so the second is dropped."""

    _clicked: datetime | None = None

    def _handle_msg(self, msg: dict[str, Any]) -> None:
        # The browser's clock decides, since a busy Jupyter kernel gets all clicks at once.
        sent = msg.get("header", {}).get("date")
        if msg["content"]["data"].get("method") == "custom" and isinstance(sent, datetime):
            if self._clicked and 0 <= (sent - self._clicked).total_seconds() < DOUBLE_CLICK_S:
                return
            self._clicked = sent
        super()._handle_msg(msg)
