"""Parses a user's raw capture as a temporary copy, since the vendor's tools write in place."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.hardware.installation import find_msprof
from asc_notebook.record.ascend import parser_process
from asc_notebook.record.ascend.vendor_errors import errors_in, quoted
from asc_notebook.record.torch_import import is_installed


def can_parse(folder: Path) -> bool:
    """Whether torch_npu or msprof is installed, whichever this raw capture needs."""
    is_cann_run = not (folder / "FRAMEWORK").is_dir()
    has_cann_data = is_cann_run or bool(parser_process.cann_runs(folder))
    return _suits_torch_npu(folder) or (has_cann_data and find_msprof() is not None)


@contextmanager
def parsed_copy(folder: Path) -> Iterator[tuple[Path, str]]:
    """Yield the copy, however far parsing got, and what the tools said of any failure."""
    with tempfile.TemporaryDirectory(prefix="asc_notebook_") as temporary:
        # The tools accept few characters in a path, and know a run by its name.
        is_cann_run = not (parser_process.cann_runs(folder) or (folder / "FRAMEWORK").is_dir())
        name = "PROF_000001_0_copy" if is_cann_run else "copy_ascend_pt"
        copy = Path(temporary).resolve() / name
        shutil.copytree(folder, copy, copy_function=_copy_file, ignore=_unwanted)
        printed = []
        if _suits_torch_npu(folder):
            _ask_for_all_tables(copy)
            printed += parser_process.parse_with_torch_npu(copy)
        if not (copy / parser_process.TRACE).is_file() and find_msprof():
            for run in [copy] if is_cann_run else parser_process.cann_runs(copy):
                printed += parser_process.parse_with_msprof(run)
        said = quoted(tr("The parser said: {quotes}"), errors_in(printed))
        yield copy, said.replace(str(copy), str(folder))


def _suits_torch_npu(folder: Path) -> bool:
    return (folder / "FRAMEWORK").is_dir() and is_installed("torch_npu")


def _copy_file(source: str, target: str) -> None:
    """Skip pipes, devices and broken links."""
    if Path(source).is_file():
        shutil.copyfile(source, target)


def _unwanted(folder: str, names: list[str]) -> list[str]:
    """The names not to copy: earlier output, and links to folders, which may lead anywhere."""
    paths = [Path(folder, name) for name in names]
    return [
        p.name for p in paths if p.name == parser_process.OUTPUT or (p.is_symlink() and p.is_dir())
    ]


def _ask_for_all_tables(copy: Path) -> None:
    """Rewrite the capture's settings, since older releases of the parser obey nothing else.

    The settings may ask for a database alone, or to delete CANN's tables, HBM bandwidth included.
    """
    for file in copy.glob("profiler_info*.json"):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            info = json.loads(file.read_bytes())
            info["config"]["experimental_config"] |= {
                "_data_simplification": False,
                "_export_type": "text",
            }
            file.write_text(json.dumps(info))
