"""What a recording replaces or hooks in torch, torch_npu or Python.

docs/architecture.md has the whole list, with the probes' hooks and the handler of SIGINT.
"""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def replaced(owner: object, name: str, replacement: object) -> Iterator[None]:
    """Set an attribute for the length of the block. `unittest.mock` is too slow to import."""
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
