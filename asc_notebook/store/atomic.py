"""Writes a file so that it is either whole or untouched."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import tr


def check_writable(path: Path) -> None:
    """Raise the OSError that writing would, without leaving anything behind."""
    if path.is_dir():
        raise refusal(
            IsADirectoryError(tr("{path} cannot be written: it is a folder.").format(path=path))
        )
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        message = tr("{path} cannot be written: {cause}.")
        if not path.parent.exists():
            message = tr("{path} cannot be written: its folder does not exist.")
        raise refusal(type(error)(message.format(path=path, cause=error.strerror))) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a draft to write, which takes the place of `path` only if the block succeeds."""
    path = path.resolve() if path.is_symlink() else path
    check_writable(path)
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
