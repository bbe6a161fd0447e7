"""Unpickles plain data, and refuses whatever would import or call anything."""

import pickle
from pathlib import Path
from typing import Any, NoReturn

from asc_notebook.tables.errors import CaptureError


class _NotPlainError(Exception):
    pass


class _PlainUnpickler(pickle.Unpickler):
    """Every way for a pickle to run code starts by naming a class or a function."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise _NotPlainError(f"{module}.{name}"[:100])

    def persistent_load(self, identity: Any) -> NoReturn:
        raise _NotPlainError("an object kept outside the file")


def read_plain_pickle(file: Path, next_step: str) -> Any:
    try:
        with file.open("rb") as stream:
            return _PlainUnpickler(stream).load()
    except OSError as error:
        raise CaptureError(f"{file} cannot be read: {error.strerror}. {next_step}") from None
    except _NotPlainError as error:
        raise CaptureError(
            f"{file} was refused: it holds {str(error)!r}, which is not plain data and could run "
            f"code. Nothing was run. {next_step}"
        ) from None
    # Damaged input makes the unpickler raise almost anything.
    except Exception as error:
        cause = str(error)[:100] or type(error).__name__
        raise CaptureError(f"{file} is no pickle, or is cut short ({cause}). {next_step}") from None
