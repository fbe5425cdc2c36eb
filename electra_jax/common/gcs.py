"""The Google Cloud Storage client."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from electra_jax.common.errors import UserError


class BucketAccessError(UserError):
    """Cloud Storage responded with HTTP 401 or 403."""


@contextmanager
def open_bucket(path: object) -> Iterator[Any]:
    """Yield the gcsfs file system, and turn an HTTP 401 or 403 for `path` into a `UserError`."""
    import fsspec

    try:
        yield fsspec.filesystem("gcs")
    except Exception as error:
        if getattr(error, "code", None) != 401 and not str(error).startswith("Forbidden"):
            raise
        raise BucketAccessError(
            f"No access to {path}. Run `gcloud auth application-default login`, or on a TPU grant "
            "its service account the Storage Object Admin role on the bucket."
        ) from error


@contextmanager
def open_bucket_for_upload(path: object) -> Iterator[Any]:
    """Like `open_bucket`, for a block in which an HTTP 404 means that the bucket is missing."""
    with open_bucket(path) as client:
        try:
            yield client
        except FileNotFoundError as error:
            if error.errno is not None:  # A local file.
                raise
            raise UserError(f"The bucket of {path} does not exist. Check its name.") from error
