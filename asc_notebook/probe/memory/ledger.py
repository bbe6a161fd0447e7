"""Notes each storage that operators make on one device, and when it is freed."""

import time
from array import array
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch

from asc_notebook.common.interrupts import postponing
from asc_notebook.probe.call_sites import Locator, Spot
from asc_notebook.probe.memory.allocator import allocator_state
from asc_notebook.probe.memory.holders.census import Census
from asc_notebook.probe.operator_hooks import backward_node, operator_name
from asc_notebook.probe.storages import FreedStorages, block_of, key_of, storages_of, tensors_in
from asc_notebook.record.target import Target
from asc_notebook.tables.memory import use
from asc_notebook.tables.memory.use import Block

# These are handed a tensor that was made outside any operator, as by `torch.tensor`.
_INTRODUCERS = frozenset({"aten::lift_fresh", "aten::set_"})
_REPOINTS = "npu::npu_change_data_ptr"
MOST_FREED_BLOCKS = 500_000


class Ledger:
    def __init__(self, target: Target, locator: Locator) -> None:
        self._target, self._device, self._locator = target, str(target), locator
        self._deaths = FreedStorages(self._died)
        self._borrowers: set[int] = set()
        self.alive: dict[int, Block] = {}
        self.older: list[Block] = []
        self.made: dict[int, tuple[Block, Spot]] = {}
        self.elsewhere: Counter[str] = Counter()
        self.repeat = 1
        self.in_collection = False
        # The bytes in new blocks less those of the older ones freed, after each change.
        self.times, self.changes = array("q"), array("q")
        self.allocator_samples = array("q")
        # The last operator that raised: when, which, where, and the error's id.
        self.failure: tuple[int, str, Spot, int] | None = None
        self.unlisted_bytes = self.unlisted_count = 0
        self._freed_count = self._change = self._peak_change = self._peak_ns = 0
        self._began = time.perf_counter_ns()
        self._latest, self._is_running = 0, True

    def begin(self) -> None:
        self._began = time.perf_counter_ns()
        self.sample()

    def stop_clock(self) -> None:
        """What follows is our own work, which has no place on the curve."""
        self.now()
        self._is_running = False

    def close(self) -> None:
        self._deaths.close()

    def now(self) -> int:
        """Never the same twice, so that times keep the order of events."""
        elapsed = time.perf_counter_ns() - self._began if self._is_running else 0
        self._latest = max(self._latest + 1, elapsed)
        return self._latest

    def adopt(self, census: Census) -> None:
        """Note the blocks from before the code ran."""
        for storage, block in self._unknown(census):
            self._adopt(storage, block)

    def discover(self, census: Census) -> None:
        """Note the blocks that no operator on this thread was seen to make."""
        for storage, block in self._unknown(census):
            self._allocated(storage, block, Spot())

    def is_new(self, key: int, block: Block) -> bool:
        known = self.alive.get(key)
        return bool(known.made_in) if known else block.device == self._device

    def _unknown(self, census: Census) -> Iterator[tuple[Any, Block]]:
        for key, storage in census.storages.items():
            if key not in census.blocks:
                self._borrows(storage)
            elif census.blocks[key].device == self._device and key not in self.alive:
                yield storage, census.blocks[key]

    def _adopt(self, storage: Any, block: Block) -> None:
        if block.device == self._device:
            self.older.append(block)
            self.alive[key_of(storage)] = block
            self._deaths.watch(storage)

    def _borrows(self, storage: Any) -> None:
        """It points into another storage now, so whatever memory it had is free."""
        self._freed(key_of(storage))
        self._borrowers.add(key_of(storage))
        self._deaths.watch(storage)

    def around(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        self._deaths.poll()
        try:
            result = operator(*args, **kwargs)
        except Exception as error:
            self.failure = self.now(), operator_name(operator), self._locator.here(), id(error)
            raise
        with torch._C.DisableTorchFunction():
            self._note(operator_name(operator), tensors_in((*args, *kwargs.values())), result)
        return result

    @postponing
    def _note(self, name: str, inputs: list[Any], result: Any) -> None:
        for tensor in inputs:
            if isinstance(tensor, torch.nn.Parameter):
                self.mark(tensor, use.PARAMETERS)
        for storage in storages_of(inputs[0]) if name == _REPOINTS else ():
            self._borrows(storage)
        spot = None
        for tensor in tensors_in([result]):
            for storage in storages_of(tensor):
                key = key_of(storage)
                known = self.alive.get(key)
                if key in self._borrowers or (known and known.size_bytes == storage.nbytes()):
                    continue
                block = block_of(storage, tensor)
                if known:
                    self._freed(key)
                elif name not in _INTRODUCERS and key in _keys(inputs):
                    self._adopt(storage, block)
                    continue
                if block.device != self._device:
                    self.elsewhere[block.device] += block.size_bytes
                    continue
                spot = spot or self._locator.here()
                block.op, block.kind = name, self._kind(inputs, spot)
                self._allocated(storage, block, spot)
        if spot:
            self.sample()

    def _kind(self, inputs: list[Any], spot: Spot) -> str:
        # A module that runs in the backward pass is being recomputed from a checkpoint.
        if spot.module:
            return use.ACTIVATIONS
        if backward_node() is not None:
            return use.GRADIENTS
        tracked = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
        return use.ACTIVATIONS if tracked else use.OTHER

    def mark(self, tensor: Any, kind: str) -> None:
        for key in _keys([tensor]):
            if block := self.alive.get(key):
                block.kind = kind

    def sample(self) -> None:
        self._deaths.poll()
        state = allocator_state(self._target)
        if state.allocated is not None:
            self.allocator_samples.extend((self.now(), state.allocated, state.reserved or 0))

    def _allocated(self, storage: Any, block: Block, spot: Spot) -> None:
        block.start_ns, block.made_in = self._changed(block.size_bytes), self.repeat
        self.alive[key_of(storage)] = block
        self.made[id(block)] = block, spot
        self._deaths.watch(storage)

    def _died(self, key: int) -> None:
        self._borrowers.discard(key)
        self._freed(key)

    def _freed(self, key: int) -> None:
        if (block := self.alive.pop(key, None)) is None:
            return
        block.end_ns, block.freed_in = self._changed(-block.size_bytes), self.repeat
        block.was_garbage = self.in_collection
        self._freed_count += 1
        # A whole epoch frees more blocks than can be listed. Those that explain nothing go.
        if (
            self._freed_count > MOST_FREED_BLOCKS
            and block.made_in == self.repeat
            and (block.start_ns or 0) > self._peak_ns
        ):
            del self.made[id(block)]
            self.unlisted_bytes += block.size_bytes
            self.unlisted_count += 1

    def _changed(self, size: int) -> int:
        self._change += size
        now = self.now()
        self.times.append(now)
        self.changes.append(self._change)
        if self._change > self._peak_change:
            self._peak_change, self._peak_ns = self._change, now
        return now


def _keys(tensors: list[Any]) -> list[int]:
    return [key_of(storage) for tensor in tensors for storage in storages_of(tensor)]
