"""Mutual exclusion between machines that write to one gs:// path.

A lease is an object that contains its holder's random token. Every write to it has a generation
precondition, and the holder rewrites it periodically. A contender takes it over once it has seen
the generation stay unchanged for the timeout, so no two machines' clocks are compared.
"""

import operator
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from electra_jax.common.errors import UserError
from electra_jax.common.gcs import BucketAccessError, open_bucket, open_bucket_for_upload
from electra_jax.common.logging import log_info

LEASE_SUFFIX = ".electra-jax-lease"
RENEWAL_INTERVAL_SECONDS = 10.0
LEASE_TIMEOUT_SECONDS = 60.0
POLL_INTERVAL_SECONDS = 1.0
# As a precondition, generation 0 requires that the object does not exist.
NO_GENERATION = "0"

_held_leases: list["Lease"] = []


class OutputLockedError(UserError):
    def __init__(self, out: object) -> None:
        super().__init__(f"Another run is writing to {out}. Wait for it, or choose another --out.")


class LeaseLostError(UserError):
    """Another machine has taken over the output path, so this process must not write to it."""


class _LeaseState(NamedTuple):
    generation: str
    token: str | None


@contextmanager
def hold_lease(out: str, lease_url: str, token_file: Path, wait: bool = False) -> Iterator[None]:
    """Hold the lease on `out`. If its holder is alive, `wait` for it or raise `OutputLockedError`.

    The caller must hold a local lock on `token_file`. A lease with the token in that file then
    belongs to a dead process of this machine, and is taken over without the timeout.
    Without write access, the block can still read a finished run, and its first write raises.
    """
    lease = Lease(out, lease_url)
    try:
        lease.acquire(token_file.read_text() if token_file.exists() else "", wait)
    except BucketAccessError as error:
        lease.access_error = error
    _held_leases.append(lease)
    try:
        if not lease.access_error:
            token_file.write_text(lease.token)
            threading.Thread(target=lease.renew_until_released, daemon=True).start()
        yield
    finally:
        _held_leases.remove(lease)
        lease.release()


def verify_leases(path: str | os.PathLike[str]) -> None:
    """Call before writing to `path`. Raise `LeaseLostError` if a lease that covers it is lost."""
    for lease in list(_held_leases):
        if f"{os.fspath(path)}/".startswith(f"{lease.out}/"):
            lease.verify()


def has_lost_lease() -> bool:
    """Return whether a renewal has detected a takeover. This makes no request."""
    return any(lease.is_lost for lease in _held_leases)


class Lease:
    def __init__(self, out: str, lease_url: str) -> None:
        self.out, self.token, self.is_lost = out.rstrip("/"), uuid.uuid4().hex, False
        self._bucket_name, self._object_name = lease_url.removeprefix("gs://").split("/", 1)
        self._resource_path = "b/{}/o/{}", self._bucket_name, self._object_name
        self.access_error: BucketAccessError | None = None
        self._generation = NO_GENERATION
        self._renewed_at = _read_clocks()
        self._mutex, self._released = threading.RLock(), threading.Event()

    def acquire(self, stale_token: str, wait: bool) -> None:
        observed, observed_at = self._read_state(), time.monotonic()
        if observed.generation != NO_GENERATION and observed.token != stale_token:
            log_info(f"{self.out} is leased to another run. Checking whether that run is alive.")
        while True:
            if (
                observed.generation == NO_GENERATION
                or observed.token in (stale_token, self.token)
                or time.monotonic() - observed_at > LEASE_TIMEOUT_SECONDS
            ) and self._write_if_unchanged(observed.generation):
                return
            time.sleep(POLL_INTERVAL_SECONDS)
            current = self._read_state()
            if current.generation == observed.generation:
                continue
            if not (wait or current.generation == NO_GENERATION or current.token == self.token):
                raise OutputLockedError(self.out)
            observed, observed_at = current, time.monotonic()

    def verify(self) -> None:
        if self.access_error:
            raise self.access_error
        if self._get_age_seconds() > LEASE_TIMEOUT_SECONDS / 2:
            self._renew(min_age_seconds=LEASE_TIMEOUT_SECONDS / 2)
        if self.is_lost:
            raise LeaseLostError(
                f"Another run has taken over the lease on {self.out}, so this one stopped writing "
                "there. Let that run finish, or choose another --out."
            )

    def renew_until_released(self) -> None:
        while not self._released.wait(RENEWAL_INTERVAL_SECONDS):
            # If failures persist, `verify` renews synchronously and raises before the next write.
            with suppress(Exception):
                self._renew()

    def release(self) -> None:
        self._released.set()
        if self._generation == NO_GENERATION:
            return
        # A lease that cannot be deleted expires.
        with self._mutex, suppress(Exception), open_bucket(self.out) as client:
            client.call("DELETE", *self._resource_path, ifGenerationMatch=self._generation)

    def _get_age_seconds(self) -> float:
        return max(map(operator.sub, _read_clocks(), self._renewed_at))

    def _renew(self, min_age_seconds: float = 0) -> None:
        with self._mutex:
            if self.is_lost or self._released.is_set() or self._get_age_seconds() < min_age_seconds:
                return
            while not self._write_if_unchanged(self._generation):
                # An earlier renewal may have succeeded although its response was lost.
                state = self._read_state()
                if state.token != self.token:
                    self.is_lost = True
                    return
                self._generation = state.generation

    def _write_if_unchanged(self, generation: str) -> bool:
        started_at = _read_clocks()
        with open_bucket_for_upload(self.out) as client:
            endpoint = client.base.removesuffix("/storage/v1/")
            try:
                resource = client.call(
                    "POST",
                    f"{endpoint}/upload/storage/v1/b/{quote(self._bucket_name)}/o",
                    uploadType="media",
                    name=self._object_name,
                    ifGenerationMatch=generation,
                    headers={"Content-Type": "text/plain"},
                    data=self.token.encode(),
                    json_out=True,
                )
            except FileExistsError:  # gcsfs's exception for HTTP 412.
                return False
        self._generation, self._renewed_at = str(resource["generation"]), started_at
        return True

    def _read_state(self) -> _LeaseState:
        request = "GET", *self._resource_path
        with open_bucket(self.out) as client:
            while True:
                try:
                    generation = str(client.call(*request, json_out=True)["generation"])
                    _, token = client.call(*request, alt="media", ifGenerationMatch=generation)
                    return _LeaseState(generation, token.decode(errors="replace"))
                except FileNotFoundError:
                    return _LeaseState(NO_GENERATION, None)
                except FileExistsError:  # It was rewritten between the two requests.
                    continue


def _read_clocks() -> tuple[float, float]:
    """Read both clocks: the monotonic one stops during suspend, and wall time can be set back."""
    return time.monotonic(), time.time()
