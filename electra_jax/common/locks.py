"""Exclusive access to an output path: a file lock on this machine, and a lease in a bucket."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from electra_jax.common.leases import LEASE_SUFFIX, OutputLockedError, hold_lease
from electra_jax.common.storage import PathLike, get_cache_directory, is_remote, parse_path
from electra_jax.common.temporary import remove_abandoned_in


@contextmanager
def lock_output(
    out: PathLike, *, is_directory: bool, wait_for_lease: bool = False
) -> Iterator[None]:
    name, path = resolve_name(out), parse_path(out)
    lock_path = get_cache_directory("locks") / hashlib.sha256(name.encode()).hexdigest()
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock_path, timeout=0))
        except Timeout:
            raise OutputLockedError(out) from None
        if is_remote(out):
            lease_path = (
                path / LEASE_SUFFIX if is_directory else path.parent / f".{path.name}{LEASE_SUFFIX}"
            )
            token_file = lock_path.with_suffix(".token")
            stack.enter_context(hold_lease(name, str(lease_path), token_file, wait_for_lease))
        else:
            remove_abandoned_in(Path(out).absolute().parent, [path.name])
        yield


def resolve_name(path: PathLike) -> str:
    """Return the canonical form of `path`, which is equal for equivalent paths."""
    return str(parse_path(path)) if is_remote(path) else Path(path).resolve().as_posix()
