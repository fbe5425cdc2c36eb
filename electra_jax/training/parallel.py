"""Data parallelism with `jax.pmap`. No other module depends on the device axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS_NAME = "devices"


@dataclass(frozen=True)
class BatchSharding:
    """Assigns up to `row_count` rows to the devices round-robin, in microbatches."""

    row_count: int
    microbatch_size: int

    def count_microbatches(self, row_count: int) -> int:
        return math.ceil(row_count / (jax.device_count() * self.microbatch_size))

    @property
    def local_row_indices(self) -> np.ndarray:
        """The rows that this host loads. Indices beyond the batch denote empty rows."""
        local_count = jax.local_device_count()
        device_indices = jax.process_index() * local_count + np.arange(local_count)
        rounds = np.arange(self.count_microbatches(self.row_count) * self.microbatch_size)
        return (rounds * jax.device_count() + device_indices[:, None]).ravel()

    def shard[T](self, batch: T) -> T:
        """Reshape the rows at `local_row_indices` to [microbatches, rows, ...] on each device."""
        shape = jax.local_device_count(), self.count_microbatches(self.row_count), -1
        return _put_on_devices(jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), batch))


def replicate[T](tree: T) -> T:
    def stack_copies(value: Any) -> np.ndarray:
        # A copy, because a CPU device may alias host memory, and steps donate their state.
        return np.repeat(np.asarray(value)[None], jax.local_device_count(), axis=0)

    return jax.tree.map(lambda value: _put_on_devices(stack_copies(value)), tree)


def copy_to_host[T](tree: T) -> T:
    """Copy one device's replica of `tree` into new NumPy arrays."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(x.shape[1:]), tree)


def map_over_devices(function: Callable, donate_first: bool = False) -> Any:
    return jax.pmap(function, AXIS_NAME, donate_argnums=(0,) if donate_first else ())


def sum_across_devices[T](tree: T) -> T:
    # A psum over one device would still copy every gradient.
    return jax.lax.psum(tree, AXIS_NAME) if jax.lax.axis_size(AXIS_NAME) > 1 else tree


def gather_rows[T](tree: T) -> T:
    """All-gather each device's [rows, ...] arrays, in the batch's row order."""
    gathered = jax.lax.all_gather(tree, AXIS_NAME, axis=1)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), gathered)


def _put_on_devices(tree: Any) -> Any:
    if jax.process_count() > 1:
        return tree  # pmap itself assembles each host's arrays into global arrays.
    mesh = Mesh(np.array(jax.local_devices()), (AXIS_NAME,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec(AXIS_NAME)))
