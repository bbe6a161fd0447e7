"""Writes a file so that it is either whole or untouched."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from asc_notebook.common.messages import tr


def check_writable(path: Path) -> None:
    """Raise the OSError that writing would, without leaving anything behind."""
    if path.is_dir():
        raise IsADirectoryError(tr("{path} cannot be written: it is a folder.").format(path=path))
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        cause = tr("its folder does not exist") if not path.parent.exists() else error.strerror
        raise type(error)(
            tr("{path} cannot be written: {cause}.").format(path=path, cause=cause)
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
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
