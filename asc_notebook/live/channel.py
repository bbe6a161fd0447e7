"""The comm between one output in the browser and the kernel. See labextension/src/link.ts."""

from typing import Any

import comm
import msgspec

from asc_notebook.live import registry
from asc_notebook.live.requests import REQUESTS, Context
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core import columns
from asc_notebook.views.profile.indexes import Indexes

TARGET = "asc_notebook"


def linked(data: ProfileData) -> Indexes:
    """The indexes of a profile, about which the kernel answers from now on."""
    comm.get_comm_manager().register_target(TARGET, Channel)
    return registry.indexes_of(data)


class Channel:
    """It refers to its profile by name only: a page that was closed never says so."""

    def __init__(self, peer: Any, opening: dict[str, Any]) -> None:
        self._peer, self._link = peer, str(opening["content"]["data"].get("link"))
        self._context = Context(self._push)
        peer.on_msg(self._answer)
        peer.on_close(lambda _: self._context.detach(self._link))

    def _answer(self, message: dict[str, Any]) -> None:
        request = message["content"]["data"]
        reply: dict[str, Any] = {"id": request.get("id")}
        buffers: list[bytes] = []
        with registry.LOCK:
            if (indexes := registry.find(self._link)) is None:
                reply["gone"] = True
            else:
                try:
                    result = REQUESTS[request["request"]](indexes, self._context, **request["args"])
                    tables = result.pop("tables", {})
                    reply["tables"] = {
                        n: columns.sent(table, buffers) for n, table in tables.items()
                    }
                    # This turns NaN, which JSON lacks, into null.
                    reply["result"] = msgspec.json.decode(msgspec.json.encode(result))
                except Exception as error:
                    # The browser is waiting, and shows this beside the plot.
                    reply["error"] = f"{type(error).__name__}: {error}"
        self._peer.send(reply, buffers=buffers)

    def _push(self, event: str) -> None:
        self._peer.send({"event": event})
