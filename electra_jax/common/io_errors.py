"""Classify I/O failures from any library as full disks, denied access or transient errors."""

import errno
import re
import socket
import sys
from collections.abc import Iterator

from electra_jax.common.errors import TransientError, UserError

# tokenizers, safetensors, TensorStore, Arrow and SQLite report these only in their messages.
# NumPy's `tofile` reports a short write without an errno.
_DISK_FULL = re.compile(
    r"No space left on device|Dis[ck] quota exceeded|database or disk is full"
    r"|not enough space on the disk|\d+ requested and \d+ written"
)
# gcsfs starts a 403 with "Forbidden". TensorStore starts messages with an Abseil status code.
_ACCESS_DENIED = re.compile(r"Forbidden|PERMISSION_DENIED|UNAUTHENTICATED|.*Read-only file system")
_TRANSIENT_STATUS = re.compile(r"UNAVAILABLE|DEADLINE_EXCEEDED|ABORTED|.*Input/output error")
_TRANSIENT_ERRNOS = {
    errno.EAGAIN,
    errno.EBUSY,
    errno.EHOSTUNREACH,
    errno.EIO,
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.ESTALE,
}


def is_disk_full(error: BaseException) -> bool:
    return any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or _DISK_FULL.search(str(cause))
        for cause in iterate_causes(error)
        if not isinstance(cause, UserError)  # Its message may quote the user's text.
    )


def is_access_denied(error: BaseException) -> bool:
    return any(
        isinstance(cause, PermissionError)
        or getattr(cause, "code", None) == 401
        or _ACCESS_DENIED.match(str(cause))
        for cause in iterate_causes(error)
    )


def is_transient(error: BaseException) -> bool:
    """Return whether `error` is a network or storage failure that a retry can resolve."""
    # A gcsfs error implies that gcsfs, which is slow to import, is loaded already.
    gcsfs_retry = sys.modules.get("gcsfs.retry")
    return not is_access_denied(error) and any(
        isinstance(cause, TransientError | TimeoutError | socket.gaierror)
        # BrokenPipeError means that stdout was closed.
        or (isinstance(cause, ConnectionError) and not isinstance(cause, BrokenPipeError))
        or getattr(cause, "errno", None) in _TRANSIENT_ERRNOS
        or _TRANSIENT_STATUS.match(str(cause))
        or (gcsfs_retry and gcsfs_retry.is_retriable(cause))
        for cause in iterate_causes(error)
    )


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message, truncated. TensorStore's are kilobytes long."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def iterate_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and the chain of exceptions that it was raised from."""
    visited: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in visited:
        yield cause
        visited.append(cause)
        # `raise ... from None` hides the original exception, which stays in `__context__`.
        cause = cause.__cause__ or (cause.__context__ if cause.__suppress_context__ else None)
