"""A stand-in for a card, which asks the Jupyter kernel's side directly."""

import ipywidgets
import numpy as np

from asc_notebook.live.channel import Channel


class Browser:
    """The other end of an output's comm."""

    def __init__(self, profile=None, link=None):
        link = link or profile._indexes().link
        self.events = []
        Channel(self, {"content": {"data": {"link": link}}})

    def on_msg(self, handler):
        self._deliver = handler

    def on_close(self, handler):
        self.close = lambda: handler({})

    def send(self, message, buffers=()):
        self.events += [message["event"]] if "event" in message else []
        self.reply, self._buffers = message, buffers

    def ask(self, request, **args):
        self._deliver({"content": {"data": {"id": 1, "request": request, "args": args}}})
        return self.reply.get("result", self.reply)

    def drilldown(self):
        return ipywidgets.widgets.widget._instances[self.ask("drilldown")["model_id"]]

    def bars(self, start, end, rows, table_name="bars"):
        self.ask("window", start=start, end=end, rows=rows, curves=[], pixels=800)
        table = {}
        for name, column in self.reply["tables"][table_name].items():
            numbers = np.frombuffer(self._buffers[column["buffer"]], column["type"])
            table[name] = np.array(column["texts"])[numbers] if column["texts"] else numbers
        return table
