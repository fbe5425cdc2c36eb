"""Multi-host coordination. Every host computes, and only the primary host writes."""

import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

import jax
from jax._src import distributed
from jax.experimental.multihost_utils import sync_global_devices

from electra_jax.common.errors import Preempted, TransientError, UserError
from electra_jax.common.io_errors import is_disk_full, is_transient, summarize_error

DISTRIBUTED_VARIABLE = "ELECTRA_JAX_DISTRIBUTED"
HEARTBEAT_TIMEOUT_SECONDS = 30
KEY_PREFIX, NO_ERROR = "electra_jax", "{}"
MIN_POLL_INTERVAL_SECONDS, MAX_POLL_INTERVAL_SECONDS = 0.001, 0.2

_SHARED_ERRORS: dict[str, type[BaseException]] = {
    "user": UserError,
    "transient": TransientError,
    "preempted": Preempted,
    "interrupted": KeyboardInterrupt,
    "other": RuntimeError,
}
_call_indices = itertools.count()
# Set on an exception that every host knows about.
_IS_SHARED = "is_shared_between_hosts"


def initialize_distributed() -> None:
    """Connect to the hosts in `DISTRIBUTED_VARIABLE`. Without it, no cluster is auto-detected."""
    setting = os.environ.get(DISTRIBUTED_VARIABLE)
    if not setting or jax.distributed.is_initialized():
        return
    # The loop handles SIGTERM itself, the same way on one host as on many.
    jax.config.update("jax_enable_preemption_service", False)
    if setting == "tpu":
        jax.distributed.initialize(heartbeat_timeout_seconds=HEARTBEAT_TIMEOUT_SECONDS)
        return
    address, *numbers = setting.split(",")
    if len(numbers) != 2 or not all(map(str.isdigit, numbers)):
        raise UserError(
            f"{DISTRIBUTED_VARIABLE} must be `tpu` or HOST:PORT,PROCESS_COUNT,PROCESS_ID."
        )
    jax.distributed.initialize(
        address,
        num_processes=int(numbers[0]),
        process_id=int(numbers[1]),
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=HEARTBEAT_TIMEOUT_SECONDS,
    )


def is_primary_host() -> bool:
    return jax.process_index() == 0


def run_on_primary_host(action: Callable[[], Any]) -> Any:
    """Run `action` on the primary host. Every host gets its JSON result, or an exception.

    This is also a barrier. Hosts wait on the coordination service, which has no deadline and
    detects a dead host by its heartbeat. A device collective would time out.
    """
    if jax.process_count() == 1:
        return action()
    try:
        result = _exchange_outcome(next(_call_indices), action)
    except BaseException as error:
        setattr(error, _IS_SHARED, True)
        raise
    _connect_devices()
    return result


def wait_for_hosts() -> None:
    """Call between host-local work of unbounded duration and a device collective."""
    run_on_primary_host(lambda: None)


@contextmanager
def enter_on_primary_host(context: AbstractContextManager) -> Iterator[None]:
    """Enter `context` on the primary host. One host's exception in the block stops the others."""
    with ExitStack() as stack:

        def enter_context() -> None:
            stack.enter_context(context)

        run_on_primary_host(enter_context)
        try:
            yield
        except BaseException as error:
            if jax.process_count() > 1 and not hasattr(error, _IS_SHARED):
                _announce_error(error)
            raise


def _announce_error(error: BaseException) -> None:
    """Make the other hosts' next `run_on_primary_host` raise, ahead of JAX's shutdown timeout.

    This does not wait for them, because they may be in a collective.
    """
    setattr(error, _IS_SHARED, True)
    key = "outcome" if is_primary_host() else f"arrived/{jax.process_index()}"
    message = json.dumps(_serialize_error(error))
    _get_client().key_value_set(f"{KEY_PREFIX}/{next(_call_indices)}/{key}", message)


def _exchange_outcome(call_index: int, action: Callable[[], Any]) -> Any:
    if is_primary_host():
        try:
            serialized = json.dumps({"result": action()})
        except BaseException as error:
            _publish_outcome(call_index, json.dumps(_serialize_error(error)))
            raise
        serialized = _publish_outcome(call_index, serialized)
    else:
        arrival_key = f"{KEY_PREFIX}/{call_index}/arrived/{jax.process_index()}"
        _get_client().key_value_set(arrival_key, NO_ERROR)
        serialized = _wait_for_value(f"{KEY_PREFIX}/{call_index}/outcome")
    outcome = json.loads(serialized)
    if "error" in outcome:
        raise _SHARED_ERRORS[outcome["error"]](outcome["message"])
    return outcome["result"]


@cache
def _connect_devices() -> None:
    """Run the first collective straight after a barrier, because Gloo connects within 30 s."""
    sync_global_devices("connect")


def _get_client() -> Any:
    # JAX has no public accessor. Orbax reads the same attribute.
    return distributed.global_state.client


def _publish_outcome(call_index: int, outcome: str) -> str:
    """Publish and return `outcome`, or the error with which another host arrived."""
    for process_index in range(1, jax.process_count()):
        arrival = _wait_for_value(f"{KEY_PREFIX}/{call_index}/arrived/{process_index}")
        if arrival != NO_ERROR:
            outcome = arrival
    # Every host has arrived at this call, so each has read the previous call's outcome.
    _get_client().key_value_delete(f"{KEY_PREFIX}/{call_index - 1}/")
    _get_client().key_value_set(f"{KEY_PREFIX}/{call_index}/outcome", outcome)
    return outcome


def _wait_for_value(key: str) -> str:
    """Poll, because a blocking get defers Ctrl-C, and one that times out stays on the server."""
    interval = MIN_POLL_INTERVAL_SECONDS
    while True:
        try:
            return _get_client().key_value_try_get(key)
        except jax.errors.JaxRuntimeError as error:
            if "NOT_FOUND" not in str(error):
                raise
        time.sleep(interval)
        interval = min(2 * interval, MAX_POLL_INTERVAL_SECONDS)


def _serialize_error(error: BaseException) -> dict[str, str]:
    """Choose the exception that gives the other hosts this host's exit code."""
    for name, error_type in _SHARED_ERRORS.items():
        if isinstance(error, error_type):
            return {"error": name, "message": str(error)}
    if is_transient(error):
        return {"error": "transient", "message": summarize_error(error)}
    is_user_error = isinstance(error, OSError) or is_disk_full(error)
    return {
        "error": "user" if is_user_error else "other",
        "message": f"Host {jax.process_index()} failed: {summarize_error(error)}",
    }
