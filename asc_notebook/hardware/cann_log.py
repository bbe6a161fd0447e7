"""CANN's log of this process, the only place where its profiler reports a failure to start."""

import os
from contextlib import suppress
from pathlib import Path

_MOST_BYTES = 2**20


class CannLog:
    """Reads what CANN logs after this object is made."""

    def __init__(self) -> None:
        work = os.environ.get("ASCEND_WORK_PATH")
        default = f"{work}/log" if work else os.path.expanduser("~/ascend/log")  # noqa: PTH111
        self.folder = Path(os.environ.get("ASCEND_PROCESS_LOG_PATH") or default)
        self._sizes = self._file_sizes()

    def errors(self) -> list[str]:
        lines = []
        for file, size in self._file_sizes().items():
            with suppress(OSError), file.open("rb") as stream:
                stream.seek(min(self._sizes.get(file, 0), size))
                lines += stream.read(_MOST_BYTES).decode(errors="replace").splitlines()
        return [line for line in lines if line.startswith("[ERROR]")]

    def _file_sizes(self) -> dict[Path, int]:
        pattern = f"plog/plog-{os.getpid()}_*.log"
        with suppress(OSError):
            files = [*self.folder.glob(f"debug/{pattern}"), *self.folder.glob(pattern)]
            return {file: file.stat().st_size for file in sorted(files)}
        return {}
