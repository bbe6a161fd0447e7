"""Where each rank of a job puts its files, so that none replaces another's."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asc_notebook.api.profile import Profile
from asc_notebook.common.errors import OptionError
from asc_notebook.common.messages import prose, tr
from asc_notebook.export.own_files import is_own, start_of
from asc_notebook.export.targets import check_target
from asc_notebook.record.launch.membership import membership
from asc_notebook.store.npuprof import SUFFIX, checked_path

_RANK_FILE = re.compile(rf"rank(\d+){re.escape(SUFFIX)}")
_RANK, _LAUNCH = re.compile(rb'"rank":(\d+)'), re.compile(rb'"launch":\{"id":"(\w+)"')
# A lock guards a few renames, so one that lasts this long was left by a process that died.
_LOCK_S = 30


def rank_file(folder: Path, rank: int) -> Path:
    return folder / f"rank{rank}{SUFFIX}"


def rank_files(folder: Path) -> dict[int, Path]:
    """Return the profiles that ranks have saved in the folder, in any launch."""
    named = ((_RANK_FILE.fullmatch(file.name), file) for file in folder.iterdir())
    return {int(n[1]): file for n, file in named if n and file.is_file() and is_own(file, SUFFIX)}


def is_shared(path: Path) -> bool:
    """Whether this is one of several ranks, and the path does not have its number."""
    return (member := membership()) is not None and not _names_rank(path, member.rank)


def rank_tag() -> str:
    """Return what sets the name of this rank's report apart, which is nothing for one process."""
    return f".rank{member.rank}" if (member := membership()) else ""


def own_name(path: Path) -> Path:
    """Return the name of this rank's report: `report.rank3.html` for `report.html`."""
    return path.with_stem(path.stem + rank_tag()) if is_shared(path) else path


def check_save(path: Path, overwrite: bool) -> None:
    """Raise the ValueError or OSError that `save` would."""
    if (member := membership()) and path.is_dir():
        path = rank_file(path, member.rank)
    try:
        check_target(checked_path(path), [], overwrite)
    except OSError:
        if not (member and path.is_dir()):
            raise
        # Another rank has made the folder meanwhile.
        check_save(path, overwrite)


def check_folder(folder: Path, nproc: int, overwrite: bool) -> None:
    """Raise OptionError unless all ranks of a launch can be saved there."""
    try:
        if folder.is_dir():
            for rank in range(nproc):
                check_target(rank_file(folder, rank), [], overwrite)
        elif folder.suffix or folder.exists():
            check_target(checked_path(folder), [], overwrite)
        else:
            check_target(folder, [], overwrite)
    except (ValueError, OSError) as error:
        raise OptionError(str(error).rstrip(".")) from None


def save(profile: Profile, path: Path, overwrite: bool, by_all: bool = False) -> Path:
    """Save the profile, and return its file. A path that several ranks save to becomes a folder.

    A path stays a file while no other rank has saved to it, since programs may put the rank into
    the name or record only one rank. `by_all` says that the others are going to.
    """
    launch, rank = profile.info["metadata"].get("launch"), profile.info["rank"]
    if not launch:
        return profile.save(path, overwrite=overwrite)
    if not path.is_dir():
        draft = profile.save(path.with_name(f".{path.stem}.{rank}.part{SUFFIX}"), overwrite=True)
        with _locked(path):
            is_file = not _make_folder(path, rank, launch["id"], by_all)
            file = path if is_file else rank_file(path, rank)
            try:
                check_target(file, [], overwrite)
            except OSError as error:
                kept = tr("The profile is kept in {path}.").format(path=draft)
                raise type(error)(prose(str(error), kept)) from None
            draft.replace(file.resolve())
    else:
        file = profile.save(rank_file(path, rank), overwrite=overwrite)
    if file != path:
        for other, stale in rank_files(path).items():
            if other >= launch["world_size"]:
                stale.unlink(missing_ok=True)
    return file


def _make_folder(path: Path, rank: int, launch: str, is_needed: bool) -> bool:
    """Put a folder in the path's place if it is needed or shared. Return whether it is one."""
    if path.is_dir():
        return True
    start = start_of(path, SUFFIX) if path.is_file() else b""
    saver, its_launch = _RANK.search(start), _LAUNCH.search(start)
    if saver and its_launch and its_launch[1].decode() == launch and int(saver[1]) != rank:
        aside = path.rename(path.with_name(f".{path.stem}.shared.part{SUFFIX}"))
        path.mkdir()
        aside.rename(rank_file(path, int(saver[1])))
    elif is_needed:
        # What lies there was checked before the run, and a rerun may replace it.
        path.unlink(missing_ok=True)
        path.mkdir()
    return path.is_dir()


def _names_rank(path: Path, rank: int) -> bool:
    in_name = re.search(rf"(?<!\d)0*{rank}(?!\d)", path.stem)
    return bool(in_name or re.fullmatch(rf"(rank[-_]?)?0*{rank}", path.parent.name))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Making a folder is atomic on every shared file system, where locks may not be."""
    lock, deadline = path.with_name(f".{path.name}.lock"), time.monotonic() + _LOCK_S
    while True:
        with suppress(FileExistsError):
            lock.mkdir(exist_ok=time.monotonic() > deadline)
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):
            lock.rmdir()
