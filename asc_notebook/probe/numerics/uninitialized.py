"""Follows memory that `empty` handed out, until it has been written."""

from typing import Any

from asc_notebook.probe.numerics.calls import Call
from asc_notebook.probe.storages import FreedStorages, key_of, storages_of


class Unfilled:
    def __init__(self) -> None:
        # By storage, the bytes written so far.
        self._written: dict[int, int] = {}
        self._deaths = FreedStorages(self._forget)

    def add(self, tensor: Any) -> None:
        for storage in storages_of(tensor):
            self._written[key_of(storage)] = 0
            self._deaths.watch(storage)

    def is_read_by(self, call: Call) -> bool:
        """Only if it reads more than was ever written, so some of it must be garbage."""
        self._deaths.poll()
        return bool(self._written) and any(
            _size(value, storage) > self._written.get(key_of(storage), storage.nbytes())
            for _, value in call.inputs()
            if not isinstance(value, float)
            for storage in storages_of(value)
        )

    def holds(self, tensor: Any) -> bool:
        return any(key_of(storage) in self._written for storage in storages_of(tensor))

    def note(self, call: Call, outputs: list[Any], reads_garbage: bool) -> None:
        if reads_garbage and call.signature.is_elementwise:
            for tensor in outputs:
                if not any(tensor is written for written in call.written):
                    self.add(tensor)
            return
        for tensor in call.written if self._written else ():
            for storage in storages_of(tensor):
                if (key := key_of(storage)) in self._written:
                    self._written[key] += _size(tensor, storage)
                    if self._written[key] >= storage.nbytes():
                        self._forget(key)

    def close(self) -> None:
        self._deaths.close()

    def _forget(self, key: int) -> None:
        self._written.pop(key, None)


def _size(tensor: Any, storage: Any) -> int:
    return min(tensor.numel() * tensor.element_size(), storage.nbytes())
