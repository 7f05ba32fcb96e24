"""Atomic replacement of files and directories, which preserves their permissions.

    .NAME.TOKEN.tmp        a writer's staging directory, mode 0700, which it locks while it is alive
    .NAME.TOKEN.previous   the directory that it replaces, between the two renames of the swap

Readers take no lock and need no write access. Of concurrent writers, the last one to finish wins.
"""

import errno
import operator
import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path

from filelock import FileLock

_STAGING_SUFFIX, _BACKUP_SUFFIX = ".tmp", ".previous"
_LOCK_NAME, _CONTENT_NAME = "lock", "content"
# A staging directory without content is abandoned after this time. Until then its writer may be locking it.
_STARTUP_TIMEOUT_SECONDS = 60
_LOCATE_ATTEMPTS = 5


@contextmanager
def atomic_file(target: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `target` if the block succeeds."""
    target = target.resolve()
    with _create_staging_directory(target) as staging:
        temporary_path = staging / _CONTENT_NAME
        temporary_path.touch()
        yield temporary_path
        _sync_file(temporary_path)
        with suppress(FileNotFoundError):
            previous = target.stat()
            _set_permissions(temporary_path, previous.st_mode, previous)
        temporary_path.replace(target)


@contextmanager
def atomic_directory(target: Path) -> Iterator[Path]:
    """Yield an empty directory, which replaces `target` and its contents if the block succeeds.

    All files get one mode: the permissions that every replaced file had, or else those of the umask.
    """
    target = target.resolve()
    with _create_staging_directory(target) as staging:
        directory = staging / _CONTENT_NAME
        directory.mkdir()
        yield directory
        default = directory.stat()
        previous, file_mode = read_directory(target, lambda path: _read_permissions(path, default))
        for path in directory.rglob("*"):
            if path.is_file():
                _sync_file(path)
            _set_permissions(path, file_mode if path.is_file() else previous.st_mode, previous)
        # Moving a directory to another parent requires write permission on it.
        _set_permissions(directory, previous.st_mode | stat.S_IWUSR, previous)
        _swap_directory(staging, target)
        if not previous.st_mode & stat.S_IWUSR:
            target.chmod(target.stat().st_mode & ~stat.S_IWUSR)


def read_directory[T](target: Path, read: Callable[[Path], T]) -> T:
    """Return `read(path)` for one whole version of `target`. It is retried if a writer replaces that."""
    remove_abandoned_writes(target)
    while True:
        path, identity = _locate_directory(target)
        try:
            result = read(path)
        except Exception:
            if _locate_directory(target) == (path, identity):
                raise
        else:
            if _locate_directory(target) == (path, identity):
                return result


def remove_abandoned_writes(target: Path) -> None:
    """Clean up after the writers of `target` that were killed, as far as permissions allow."""
    target = target.resolve()
    for path in _list_temporary_paths(target):
        with suppress(OSError):  # including the timeout on a live writer's lock
            if path.suffix == ".part":  # format 1 wrote these without a lock
                _remove_path(path)
                continue
            staging = path.with_suffix(_STAGING_SUFFIX)
            if staging.is_symlink():
                continue
            is_empty = staging.exists() and {entry.name for entry in staging.iterdir()} <= {_LOCK_NAME}
            if path == staging and is_empty and time.time() - path.stat().st_mtime < _STARTUP_TIMEOUT_SECONDS:
                continue
            with FileLock(staging / _LOCK_NAME, timeout=0):
                _resolve_backup(staging, target)
            _remove_path(staging)


@contextmanager
def _create_staging_directory(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned_writes(target)
    staging = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{_STAGING_SUFFIX}")
    try:
        staging.mkdir(mode=0o700)
        with FileLock(staging / _LOCK_NAME):
            try:
                yield staging
            finally:
                _resolve_backup(staging, target)
    except Exception as error:
        if (code := _find_write_errno(error, staging)) is None:
            raise
        raise OSError(code, os.strerror(code), str(target)) from error
    finally:
        with suppress(OSError):
            _remove_path(staging)


def _find_write_errno(error: Exception, staging: Path) -> int | None:
    """Return the errno of a failed write. Polars and safetensors have it only in their messages."""
    if isinstance(error, OSError) and error.errno:
        return error.errno if str(error.filename or staging).startswith(str(staging)) else None
    match = re.search(r"\(os error (\d+)\)", str(error))
    return int(match[1]) if match else None


def _swap_directory(staging: Path, target: Path) -> None:
    """No portable call swaps two directories, so `target` is missing between two renames."""
    while True:
        with suppress(FileNotFoundError):
            target.rename(staging.with_suffix(_BACKUP_SUFFIX))
        try:
            (staging / _CONTENT_NAME).rename(target)
        except OSError as error:
            if not isinstance(error, FileExistsError) and error.errno != errno.ENOTEMPTY:
                raise
            _discard_backup(staging)  # Another writer has finished between the two renames.
        else:
            _discard_backup(staging)
            return


def _resolve_backup(staging: Path, target: Path) -> None:
    """Restore the backup if the swap was interrupted, and discard it otherwise."""
    backup = staging.with_suffix(_BACKUP_SUFFIX)
    if backup.exists() and not target.exists():
        backup.rename(target)
    _discard_backup(staging)


def _discard_backup(staging: Path) -> None:
    """Move the backup into `staging`, so that no reader finds it partly deleted."""
    backup = staging.with_suffix(_BACKUP_SUFFIX)
    with suppress(FileNotFoundError, PermissionError):
        if not os.access(backup, os.W_OK):
            backup.chmod(0o700)
        backup.rename(staging / uuid.uuid4().hex)


def _locate_directory(target: Path) -> tuple[Path, tuple[int, int] | None]:
    """Return the current version's path, which during a swap is the backup's, and its identity."""
    for _ in range(_LOCATE_ATTEMPTS):  # A swap may begin or end between the listing and the stat.
        backups = [path for path in _list_temporary_paths(target.resolve()) if path.suffix == _BACKUP_SUFFIX]
        for path in (target, *backups):
            with suppress(FileNotFoundError, NotADirectoryError):
                status = path.stat()
                return path, (status.st_ino, status.st_ctime_ns)
    return target, None


def _list_temporary_paths(target: Path) -> list[Path]:
    pattern = re.compile(rf"\.{re.escape(target.name)}(\.[0-9a-f]{{8}}\.(tmp|part|previous)|\.previous)")
    return [
        path for path in target.parent.glob(".*") if pattern.fullmatch(path.name) and not path.is_symlink()
    ]


def _read_permissions(directory: Path, default: os.stat_result) -> tuple[os.stat_result, int]:
    """Return the status of `directory`, and the permission bits that all of its files have."""
    modes = [path.stat().st_mode for path in directory.rglob("*") if path.is_file()]
    file_mode = reduce(operator.and_, modes or [default.st_mode]) & 0o666
    return directory.stat() if directory.exists() else default, file_mode


def _set_permissions(path: Path, mode: int, previous: os.stat_result) -> None:
    """Apply `mode`, with the owner and group of `previous` where this process may set them."""
    current = path.stat()
    if current.st_gid != previous.st_gid:
        try:
            shutil.chown(path, group=previous.st_gid)
        except OSError:  # A different group gets no more access than other users had.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError):  # Some file systems have no modes, and only root may change the owner.
        path.chmod(stat.S_IMODE(mode))
        if current.st_uid != previous.st_uid:
            shutil.chown(path, user=previous.st_uid)


def _remove_path(path: Path) -> None:
    if path.is_file():
        path.unlink()
        return
    for directory, _, _ in path.walk():
        with suppress(OSError):  # A read-only directory cannot be emptied.
            directory.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)  # Another process may be removing it too.


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
