"""Language-model batches for truncated backpropagation: each row continues from the last step."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt32

from electra_jax.data.packing import HostBatch
from electra_jax.data.rng_keys import derive_step_key, fold_in


class StreamBatch[A](NamedTuple):
    input_ids: Int[A, "rows length"]
    targets: Int[A, "rows length"]
    is_present: Bool[A, "rows length"]
    stream_indices: Int[A, " rows"]
    is_continued: Bool[A, " rows"]
    """False where the recurrent state restarts from zero."""
    rng_keys: UInt32[A, " rows"]
    step_keys: UInt32[A, " rows"]


class StreamLoader:
    """Shuffles the texts `tokens[start : start + length]`, and splits them into parallel streams.

    In an epoch, every token but the first is a target once.
    """

    def __init__(
        self,
        tokens: np.ndarray,
        starts: np.ndarray,
        lengths: np.ndarray,
        max_streams: int,
        window: int,
        seed: int,
    ) -> None:
        self.tokens, self.starts, self.lengths = tokens, starts, lengths
        self.target_count, self.window, self.seed = int(lengths.sum()) - 1, window, seed
        self.stream_count = min(max_streams, math.ceil(self.target_count / window))
        self.steps_per_epoch = math.ceil(self.target_count / (self.stream_count * window))
        self._get_epoch_order = lru_cache(2)(self._shuffle_texts)

    def get_batch(self, step: int, row_indices: np.ndarray) -> HostBatch[StreamBatch[np.ndarray]]:
        epoch, index = divmod(step, self.steps_per_epoch)

        def get_offsets(streams: np.ndarray) -> np.ndarray:
            return (streams * self.steps_per_epoch + index) * self.window

        offsets = get_offsets(row_indices)[:, None] + np.arange(self.window + 1)
        is_present = offsets[:, 1:] <= self.target_count
        offsets = np.minimum(offsets, self.target_count)
        ends, shifts = self._get_epoch_order(epoch)
        text_indices = np.searchsorted(ends, offsets, "right")
        tokens = self.tokens[offsets + shifts[text_indices]].astype(np.int32)
        step_key = derive_step_key(self.seed, step)
        batch = StreamBatch(
            input_ids=tokens[:, :-1],
            targets=tokens[:, 1:],
            is_present=is_present,
            stream_indices=row_indices.astype(np.int32),
            is_continued=np.full(len(row_indices), index > 0),
            rng_keys=fold_in(step_key, row_indices),
            step_keys=np.repeat(step_key, len(row_indices)),
        )
        remaining = self.target_count - get_offsets(np.arange(self.stream_count))
        return HostBatch(batch, self.stream_count, int(remaining.clip(0, self.window).sum()))

    def _shuffle_texts(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's end in the shuffled concatenation, and its shift into `tokens`."""
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.lengths))
        ends = np.cumsum(self.lengths[order])
        return ends, self.starts[order] + self.lengths[order] - ends
