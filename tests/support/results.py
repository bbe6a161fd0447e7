"""Reads results out of a real kernel."""

import json


def rows(kernel, table):
    """A DataFrame's rows as dicts, with None for NA."""
    return json.loads(kernel.value(f"{table}.to_json(orient='records')"))


def shown(reply):
    """The text of the one result that a cell displayed."""
    (display,) = reply.displays
    return display["text/plain"]
