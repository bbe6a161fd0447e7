"""Follows memory that `empty` handed out, until it has been written."""

from typing import Any

from asc_notebook.probe.numerics.calls import Call
from asc_notebook.probe.storages import FreedStorages, key_of, keys_of, storages_of


class Unfilled:
    def __init__(self) -> None:
        # For the key of each storage that is not yet full, the bytes written so far.
        self._written: dict[int, int] = {}
        self._storages = FreedStorages(lambda key: self._written.pop(key, None))

    def add(self, tensor: Any) -> None:
        for storage in storages_of(tensor):
            self._written[self._storages.watch(storage)] = 0

    def is_read_by(self, call: Call) -> bool:
        """Whether the call reads more bytes than were written, so that some must be garbage."""
        self._storages.poll()
        return bool(self._written) and any(
            _size(value, storage) > self._written.get(key_of(storage), storage.nbytes())
            for value in call.input_tensors()
            for storage in storages_of(value)
        )

    def holds(self, tensor: Any) -> bool:
        return any(key in self._written for key in keys_of(tensor))

    def note(self, call: Call, outputs: list[Any], reads_garbage: bool) -> None:
        """Count what a call wrote. An elementwise result of garbage is itself unfilled."""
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
                        self._written.pop(key, None)

    def close(self) -> None:
        self._storages.close()


def _size(tensor: Any, storage: Any) -> int:
    """The bytes that the tensor covers. An expanded one has more values than its storage."""
    return min(tensor.numel() * tensor.element_size(), storage.nbytes())
