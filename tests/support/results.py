"""Reads results out of a real kernel, and out of their outputs."""

import base64
import io
import json
import re

from PIL import Image


def rows(kernel, table):
    """A DataFrame's rows as dicts, with None for NA."""
    return json.loads(kernel.value(f"{table}.to_json(orient='records')"))


def shown(reply):
    """The text of the one result that a cell displayed."""
    (display,) = reply.displays
    return display["text/plain"]


def pictures(output):
    """The plots in an output's still copy."""
    sources = re.findall(r'<img src="data:image/png;base64,([^"]+)"', output["text/html"])
    return [Image.open(io.BytesIO(base64.b64decode(source))).convert("RGB") for source in sources]
