"""Checkpoints: named host arrays and a JSON record, written by Orbax in the background.

They contain no device information, so a run resumes on any number of devices.
"""

import errno
import logging
import shutil
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import jax
import numpy as np

from electra_jax.common.errors import TransientError, UserError
from electra_jax.common.io_errors import (
    is_access_denied,
    is_disk_full,
    is_transient,
    summarize_error,
)
from electra_jax.common.leases import verify_leases
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import StoragePath, is_remote
from electra_jax.models.params import Params, select_params
from electra_jax.training import hosts
from electra_jax.training.step import TrainState

FORMAT = 1
# The stored names of the fields of `TrainState`.
STATE_GROUPS = "weights", "moments", "memory"
RETRY_TIMEOUT_SECONDS = 600.0
INITIAL_RETRY_DELAY_SECONDS, MAX_RETRY_DELAY_SECONDS = 1.0, 60.0


@dataclass(frozen=True)
class Checkpoint:
    step: int
    arrays: dict[str, np.ndarray]
    record: dict[str, Any]

    @classmethod
    def create(
        cls, step: int, state: TrainState, best_params: Params, history: dict
    ) -> "Checkpoint":
        tree = dict(zip(STATE_GROUPS, state, strict=True), best=best_params)
        arrays = {_format_path(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}
        return cls(step, arrays, {"journal": history})

    @property
    def history(self) -> dict[str, Any]:
        return self.record["journal"]

    @property
    def best_params(self) -> Params:
        return self._get_group("best")

    @property
    def variables(self) -> Params:
        """The `model_state` and the `params`, in one dictionary."""
        return self._get_group("memory") | self._get_group("weights")

    def restore_state(self, template: TrainState) -> TrainState:
        tree = dict(zip(STATE_GROUPS, template, strict=True))
        tree = jax.tree.map_with_path(lambda path, _: self.arrays[_format_path(path)], tree)
        return TrainState._make(tree[name] for name in STATE_GROUPS)

    def _get_group(self, name: str) -> Params:
        arrays = select_params(self.arrays, (f"{name}.",))
        return {key.removeprefix(f"{name}."): value for key, value in arrays.items()}


class CheckpointStore:
    def __init__(self, directory: StoragePath, max_to_keep: int | None = None) -> None:
        """Without `max_to_keep`, the directory is only read."""
        self._directory = directory if is_remote(directory) else directory.resolve()
        self._max_to_keep = max_to_keep
        self._pending_save: Future[None] | None = None

    def list_steps(self) -> list[int]:
        def read_steps() -> list[int]:
            return sorted(self._manager.all_steps()) if self._directory.exists() else []

        return self._retry(read_steps, "Listing checkpoints")

    def save(self, checkpoint: Checkpoint) -> None:
        """Start saving in the background, after raising the previous save's error if it failed."""
        self.wait_for_save()
        # Imported here, because an import in the background thread would race with JAX's.
        import_module("orbax.checkpoint")
        future: Future[None] = Future()
        self._pending_save = future

        def run_save() -> None:
            try:
                self._save_with_retries(checkpoint)
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)

        # A daemon thread, so that a second Ctrl-C does not wait for the retries.
        threading.Thread(target=run_save, daemon=True).start()

    @property
    def is_saving(self) -> bool:
        return self._pending_save is not None and not self._pending_save.done()

    def wait_for_save(self) -> None:
        save, self._pending_save = self._pending_save, None
        if save:
            save.result()

    def load(self, step: int) -> Checkpoint:
        import orbax.checkpoint as ocp

        description = f"Checkpoint {step} in {self._directory}"
        items = ocp.args.Composite(arrays=ocp.args.PyTreeRestore(), record=ocp.args.JsonRestore())
        try:
            restored = self._retry(
                lambda: self._manager.restore(step, args=items), f"Loading checkpoint {step}"
            )
        except (TransientError, UserError, MemoryError):
            raise  # No evidence of corruption, for which `load_latest` deletes a checkpoint.
        except Exception as error:  # Each storage layer has its own exception types.
            raise CorruptCheckpointError(f"{description} is unreadable.") from error
        record = dict(restored["record"])
        check_format(record.pop("format"), FORMAT, self._directory)
        arrays = {name: np.asarray(value) for name, value in restored["arrays"].items()}
        if record.pop("checksum") != _compute_checksum(arrays):
            raise CorruptCheckpointError(f"{description} fails its checksum.")
        return Checkpoint(step, arrays, record)

    def load_latest(self) -> Checkpoint | None:
        """Return the latest valid checkpoint, which is the same on every host."""
        latest = None

        def find_latest_step() -> int | None:
            nonlocal latest
            latest = self._load_latest_valid()
            return latest.step if latest else None

        step = hosts.run_on_primary_host(find_latest_step)
        return None if step is None else latest or self.load(step)

    def _save_with_retries(self, checkpoint: Checkpoint) -> None:
        import orbax.checkpoint as ocp

        record = {
            "format": FORMAT,
            "checksum": _compute_checksum(checkpoint.arrays),
            **checkpoint.record,
        }

        def write_checkpoint() -> None:
            verify_leases(str(self._directory))
            # An attempt can fail after its commit, while it deletes an old checkpoint.
            if checkpoint.step in self._manager.all_steps():
                return
            self._check_free_space(checkpoint)
            items = ocp.args.Composite(
                arrays=ocp.args.PyTreeSave(checkpoint.arrays), record=ocp.args.JsonSave(record)
            )
            self._manager.save(checkpoint.step, args=items, force=True)
            self._manager.wait_until_finished()

        def is_retryable(error: BaseException) -> bool:
            # TensorStore reports every storage failure as ValueError.
            return isinstance(error, OSError | ValueError) or is_transient(error)

        self._retry(write_checkpoint, f"Saving checkpoint {checkpoint.step}", is_retryable)

    def _retry[T](
        self, action: Callable[[], T], description: str, is_retryable: Callable = is_transient
    ) -> T:
        """Retry with exponential backoff, except for errors that only the user can fix."""
        deadline, delay = time.monotonic() + RETRY_TIMEOUT_SECONDS, INITIAL_RETRY_DELAY_SECONDS
        while True:
            try:
                return action()
            except UserError:
                raise
            except Exception as error:
                failure = f"{description} in {self._directory} failed ({summarize_error(error)})"
                if is_disk_full(error):
                    raise UserError(f"{failure}. Free some space.") from error
                if is_access_denied(error):
                    raise UserError(f"{failure}. Check the permissions on that path.") from error
                if not is_retryable(error):
                    raise
                if time.monotonic() + delay > deadline:
                    raise TransientError(failure) from error
            log_info(f"{failure}. Retrying in {delay:g} s.")
            time.sleep(delay)
            delay = min(2 * delay, MAX_RETRY_DELAY_SECONDS)
            # A new manager lists the committed steps again and deletes uncommitted ones.
            vars(self).pop("_manager", None)

    def _check_free_space(self, checkpoint: Checkpoint) -> None:
        """A write that fails halfway is safe too, but TensorStore prints tracebacks."""
        size = sum(array.nbytes for array in checkpoint.arrays.values())
        if not is_remote(self._directory) and shutil.disk_usage(self._directory).free < size:
            raise OSError(
                errno.ENOSPC, f"{self._directory} has less free space than {size / 1e6:,.0f} MB"
            )

    def _load_latest_valid(self) -> Checkpoint | None:
        corrupt_steps = []
        for step in reversed(self.list_steps()):
            try:
                checkpoint = self.load(step)
            except CorruptCheckpointError as error:
                log_info(str(error))
                corrupt_steps.append(step)
                continue
            # This load shows that the storage works, so the later checkpoints are corrupt.
            for corrupt_step in corrupt_steps:
                self._manager.delete(corrupt_step)
            return checkpoint
        if corrupt_steps:
            raise UserError(f"No checkpoint in {self._directory} is readable. Move it to restart.")
        return None

    @cached_property
    def _manager(self) -> Any:
        import orbax.checkpoint as ocp

        logging.getLogger("absl").setLevel(logging.CRITICAL)
        is_writer = self._max_to_keep is not None and hosts.is_primary_host()
        if is_writer:
            verify_leases(str(self._directory))
            self._directory.mkdir(parents=True, exist_ok=True)
        host = jax.process_index()
        single_host = ocp.options.MultiprocessingOptions(
            primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
        )
        options = ocp.CheckpointManagerOptions(
            max_to_keep=self._max_to_keep if is_writer else None,
            create=False,
            cleanup_tmp_directories=is_writer,
            multiprocessing_options=single_host,
        )
        return ocp.CheckpointManager(self._directory, options=options)


class CorruptCheckpointError(UserError):
    pass


def _format_path(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _compute_checksum(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).data, checksum)
    return checksum
