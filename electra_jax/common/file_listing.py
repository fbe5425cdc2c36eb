"""Directory traversal, shared by the article reader and the input hash."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

from electra_jax.common.errors import UserError


class DirectoryTree(NamedTuple):
    entries: list[Path]
    """The sorted non-directory entries, including pipes, devices and broken links."""
    directories: set[Path]
    """The real paths of the directories that were read."""


def list_files(root: Path) -> list[Path]:
    return [path for path in walk_tree(root).entries if path.is_file()]


def walk_tree(root: Path) -> DirectoryTree:
    """List the non-hidden entries under `root`, or only `root` if it is not a directory.

    Symbolic links are followed, and each directory is visited once, under its real path if it has
    one below `root`. A link to one of its ancestors, or to an ancestor of `root`, is a cycle and
    is skipped. `Path.walk` has no such cycle check.
    """
    if not root.is_dir():
        return DirectoryTree([root], set())
    entries: list[Path] = []
    ancestors = set(root.resolve().parents)
    visited, pending = set(ancestors), deque([root])
    while pending:
        directory = pending.popleft()
        real_path = directory.resolve()
        if real_path in visited:
            continue
        visited.add(real_path)
        for entry in _scan_directory(directory):
            if not entry.is_dir():
                entries.append(entry)
            elif not entry.is_symlink():
                pending.appendleft(entry)
            elif entry.resolve() not in real_path.parents:
                pending.append(entry)
    return DirectoryTree(sorted(entries), visited - ancestors)


def _scan_directory(directory: Path) -> list[Path]:
    try:
        return sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise UserError(
            f"The directory {directory} cannot be read: {error.strerror}. "
            "Change its permissions, or pass the other paths individually."
        ) from None
