"""A real Jupyter kernel."""

import os
import re
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

TIMEOUT_S = 300
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Reply:
    status: str = ""
    count: int = 0
    stdout: str = ""
    stderr: str = ""
    progress: str = ""
    value: str | None = None
    displays: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    @property
    def traceback(self):
        return _COLOURS.sub(
            "", "\n".join(line for error in self.errors for line in error["traceback"])
        )


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(TIMEOUT_S)

    def run(self, code, interrupt_on=None):
        """With `interrupt_on`, press the stop button once the cell has printed that text."""
        reply = Reply()

        def collect(message):
            nonlocal interrupt_on
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                setattr(reply, content["name"], getattr(reply, content["name"]) + content["text"])
            elif kind == "execute_result":
                reply.value = content["data"]["text/plain"]
            elif kind == "update_display_data":
                reply.progress += content["data"].get("text/plain", "")
            elif kind == "display_data" and content["data"]:
                reply.displays.append(content["data"])
            elif kind == "error":
                reply.errors.append(content)
            if interrupt_on and interrupt_on in reply.stdout + reply.stderr + reply.progress:
                interrupt_on = None
                time.sleep(0.2)
                self.manager.interrupt_kernel()

        content = self.client.execute_interactive(
            code, output_hook=collect, timeout=TIMEOUT_S, stop_on_error=False
        )["content"]
        reply.status, reply.count = content["status"], content["execution_count"]
        return reply

    def ok(self, code):
        reply = self.run(code)
        assert reply.status == "ok", reply.traceback + reply.stderr
        return reply

    def value(self, expression):
        """The value of an expression whose repr is a Python literal."""
        return eval(self.ok(f"print(repr({expression}))").stdout)


@contextmanager
def running_kernel(folder, python=sys.executable, env=None):
    manager = KernelManager()
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager._kernel_spec = KernelSpec(argv=argv, language="python")
    # ipykernel stops forwarding what C code prints when it believes that it is under pytest.
    inherited = {key: value for key, value in os.environ.items() if key != "PYTEST_CURRENT_TEST"}
    private = {"IPYTHONDIR": str(folder / ".ipython")}
    manager.start_kernel(cwd=str(folder), env={**inherited, **private, **(env or {})})
    kernel = None
    try:
        kernel = Kernel(manager)
        yield kernel
    finally:
        if kernel:
            kernel.client.stop_channels()
        manager.shutdown_kernel(now=True)
