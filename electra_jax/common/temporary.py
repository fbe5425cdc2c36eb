"""Temporary directories for atomic writes, and the removal of those that a killed process left.

The writer holds the lock `.partial-ID.lock` for as long as `.partial-ID` exists, so concurrent
runs can write to one parent directory.
"""

import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

PREFIX, LOCK_SUFFIX = ".partial-", ".lock"
_NAME_PATTERN = re.compile(re.escape(PREFIX) + "[0-9a-f]{32}")
# Release 0.1.0 used `tempfile`'s names, and no lock. A user's directory can have such a name too.
_LEGACY_PATTERN = re.compile(re.escape(PREFIX) + "[a-z0-9_]{8}")


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    directory = parent / f"{PREFIX}{uuid.uuid4().hex}"
    lock = FileLock(_get_lock_path(directory))
    try:
        # Where locking fails, it fails for the cleanup too, which then skips the directory.
        with suppress(OSError):
            lock.acquire(timeout=1)
        directory.mkdir()
        yield directory
    finally:
        _remove_and_unlock(directory, lock)


def remove_abandoned_under(output_directory: Path) -> None:
    """Clean all of `output_directory`, which only electra-jax writes. Links are not followed."""
    for parent, directory_names, _ in output_directory.walk():
        for name in directory_names:
            if _NAME_PATTERN.fullmatch(name) or _LEGACY_PATTERN.fullmatch(name):
                _remove_if_unlocked(parent / name)
        directory_names[:] = [name for name in directory_names if not name.startswith(PREFIX)]


def remove_abandoned_in(parent: Path, output_names: Collection[str]) -> None:
    """Clean `parent`, which may contain user files as well as `output_names`."""
    # A lock file without its directory is skipped: its writer may be about to lock it.
    for directory in list(parent.glob(f"{PREFIX}*")):
        with suppress(OSError):
            contents = {path.name for path in directory.iterdir()}
            has_only_outputs = contents and contents.issubset(output_names)
            is_legacy = _LEGACY_PATTERN.fullmatch(directory.name) and has_only_outputs
            if is_legacy or _NAME_PATTERN.fullmatch(directory.name):
                _remove_if_unlocked(directory)


def _get_lock_path(directory: Path) -> Path:
    return directory.with_name(directory.name + LOCK_SUFFIX)


def _remove_if_unlocked(directory: Path) -> None:
    lock = FileLock(_get_lock_path(directory))
    with suppress(OSError):  # Includes filelock's Timeout.
        lock.acquire(timeout=0)
        _remove_and_unlock(directory, lock)


def _remove_and_unlock(directory: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        _get_lock_path(directory).unlink()
