"""Writing files so that a failure leaves the earlier ones as they were."""

import secrets
import shutil
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from filelock import FileLock

from crowd_models._util.errors import InputError

_PREFIX = ".writing-"


@contextmanager
def writing_file(path: str | PathLike[str]) -> Iterator[Path]:
    """A draft to write to, which replaces ``path`` once it is complete."""
    path = Path(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")
    with _drafts(path.parent, path) as drafts:
        yield drafts / path.name
        (drafts / path.name).replace(path)


@contextmanager
def writing(folder: Path, whole: Collection[str] = ()) -> Iterator[Path]:
    """A hidden folder to write to. Its files then move into ``folder``: all of them, or none.

    If one cannot be replaced, as when a spreadsheet has it open, the new files are kept in a
    subfolder, which the error names. The subfolders in ``whole`` replace earlier ones outright.
    """
    if folder.is_dir():  # the run that made it had its drafts beside it
        _remove_abandoned(folder.parent)
    with _drafts(nearest_existing(folder), folder) as scratch:
        (drafts := scratch / "new").mkdir()
        yield drafts
        with _uninterrupted():
            folder.mkdir(parents=True, exist_ok=True)
            if failure := _replace_all(list(_moves(drafts, folder, whole)), scratch):
                kept = drafts.rename(folder / f"new-{scratch.name.removeprefix(_PREFIX)}")
                raise InputError(
                    f"{failure} Is it open in another program? The earlier files are unchanged, "
                    f"and the new ones are in {kept}."
                )


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


@contextmanager
def _drafts(parent: Path, target: Path) -> Iterator[Path]:
    """A folder on the target's disk, so that a move is a rename. Errors name the target."""
    _remove_abandoned(parent)
    folder = parent / f"{_PREFIX}{secrets.token_hex(6)}"
    # The system releases a killed run's lock, which tells its folder from one that is in use.
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        with suppress(OSError):  # not every file system has locks
            lock.acquire()
        folder.mkdir(mode=0o700)
        yield folder
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        _remove(folder, lock)


def _remove_abandoned(parent: Path) -> None:
    """Remove the drafts of killed runs. A folder with no lock beside it may be the user's."""
    for path in list(parent.glob(f"{_PREFIX}{'[0-9a-f]' * 12}.lock")):
        lock = FileLock(path, blocking=False)
        with suppress(OSError):  # it is in use, or is someone else's
            lock.acquire()
            _remove(path.with_suffix(""), lock)


def _remove(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        if not folder.exists():  # otherwise a later run tries again
            Path(lock.lock_file).unlink()


def _replace_all(moves: list[tuple[Path, Path]], backups: Path) -> str | None:
    """Move each draft to its place. If one fails, undo the others and say what failed."""
    with ExitStack() as undo:
        for n, (draft, target) in enumerate(moves):
            backup = backups / f"old-{n}"
            try:
                if target.is_dir() and draft.is_dir():  # which cannot be renamed over it
                    target.replace(backup)
                    undo.callback(backup.replace, target)
                had_file = target.exists()
                if had_file:
                    _back_up(target, backup)
                draft.replace(target)
            except OSError as error:
                return f"Cannot replace {target}: {error.strerror or error}."
            if had_file:
                undo.callback(backup.replace, target)
            undo.callback(target.replace, draft)
        undo.pop_all()
    return None


def _moves(drafts: Path, folder: Path, whole: Collection[str] = ()) -> Iterator[tuple[Path, Path]]:
    """Each draft and its place. A subfolder that is already there gets its files one by one."""
    for draft in sorted(drafts.iterdir()):
        if draft.is_dir() and (folder / draft.name).is_dir() and draft.name not in whole:
            yield from _moves(draft, folder / draft.name)
        else:
            yield draft, folder / draft.name


def _back_up(file: Path, backup: Path) -> None:
    try:
        backup.hardlink_to(file)
    except OSError:  # not every file system has links
        shutil.copy2(file, backup)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C for a moment, so that it cannot leave files of two runs side by side."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
