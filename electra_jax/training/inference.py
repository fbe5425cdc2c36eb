"""Batched inference over any number of rows, on all devices."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import jax
import numpy as np

from electra_jax.common.prefetch import prefetch_map
from electra_jax.models.params import Params
from electra_jax.training import devices, parallel


class BatchedInference:
    def __init__(self, forward: Callable[[Params, Any], Any], microbatch_size: int) -> None:
        self._sharding = parallel.BatchSharding(
            microbatch_size * jax.device_count(), microbatch_size
        )
        self._forward = parallel.map_over_devices(
            lambda params, batch: parallel.gather_rows(
                forward(params, jax.tree.map(lambda x: x[0], batch))
            )
        )

    def __call__(
        self, params: Params, row_count: int, get_rows: Callable[[np.ndarray], Any]
    ) -> Any:
        """Return the outputs for `row_count` rows, on every host. `params` are replicated.

        `get_rows` maps row indices to a batch, in which rows from `row_count` on are empty.
        """

        def run_batch(offset: int) -> Any:
            batch = get_rows(offset + self._sharding.local_row_indices)
            return self._forward(params, self._sharding.shard(batch))

        offsets = range(0, row_count, self._sharding.row_count)
        outputs = [parallel.copy_to_host(run_batch(offsets[0]))]  # Alone, so that it compiles once.
        with closing(
            prefetch_map(run_batch, offsets[1:], devices.count_inference_threads())
        ) as rest:
            outputs += map(parallel.copy_to_host, rest)
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:row_count], *outputs)
