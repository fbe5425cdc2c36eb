"""Pretraining batches, as a function of the seed and the step."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from electra_jax.data import packing
from electra_jax.data.masking import MaskedBatch, count_mask_slots, mask_tokens
from electra_jax.data.packing import HostBatch, TokenSequences
from electra_jax.data.rng_keys import derive_step_key, fold_in
from electra_jax.data.spans import SpanIndex, compute_example_lengths
from electra_jax.data.token_cache import TokenCache
from electra_jax.data.tokenizer import Vocabulary

MAX_BEST_FIT_SLOTS = 4


class PretrainingLoader:
    """With `fill_rows`, `batch_size` counts full rows. Otherwise it counts examples to pack."""

    def __init__(
        self,
        cache: TokenCache,
        documents: np.ndarray,
        vocabulary: Vocabulary,
        *,
        length: int,
        batch_size: int,
        fill_rows: bool,
        seed: int,
    ) -> None:
        self.spans = SpanIndex(cache, documents, length, fill_rows, seed)
        self.length, self.batch_size, self.seed = length, batch_size, seed
        self._tokens, self._fill_rows = cache.tokens, fill_rows
        self._special_ids = list(map(vocabulary.get_special_id, ("cls", "sep", "mask", "pad")))
        self._slot_count = self.spans.max_examples_per_unit if fill_rows else MAX_BEST_FIT_SLOTS
        self._get_epoch_order = lru_cache(2)(self._shuffle_units)

    def get_batch(self, step: int, row_indices: np.ndarray) -> HostBatch[MaskedBatch[np.ndarray]]:
        indices = range(step * self.batch_size, (step + 1) * self.batch_size)
        epochs_and_offsets = (divmod(index, len(self.spans)) for index in indices)
        units = [self._get_epoch_order(epoch)[offset] for epoch, offset in epochs_and_offsets]
        return self._build_batch(np.array(units), step, row_indices)

    def get_unshuffled_rows(self, row_indices: np.ndarray) -> MaskedBatch[np.ndarray]:
        """Return rows of a single batch that contains all of the text once."""
        return self._build_batch(np.arange(len(self.spans)), 0, row_indices).arrays

    def _build_batch(
        self, units: np.ndarray, step: int, row_indices: np.ndarray
    ) -> HostBatch[MaskedBatch[np.ndarray]]:
        bounds = self.spans.unit_bounds
        counts = bounds[units + 1] - bounds[units]
        offsets = np.cumsum(counts) - counts
        span_indices = np.repeat(bounds[units] - offsets, counts) + np.arange(counts.sum())
        spans = self.spans.spans[span_indices]
        lengths = compute_example_lengths(spans)
        rows: Sequence[Sequence[int]]
        if self._fill_rows:
            rows = list(map(range, offsets.tolist(), (offsets + counts).tolist()))
        else:
            rows = packing.pack_best_fit(lengths, self.length, self._slot_count)

        indices = packing.select_rows(rows, row_indices, self._slot_count)
        example_keys, is_present = fold_in(derive_step_key(self.seed, step), indices), indices >= 0
        sequences = self._read_spans(spans[indices[is_present]])
        indices[is_present] = np.arange(len(sequences))
        inputs, _ = packing.build_packed_inputs(sequences, indices, example_keys, self.length)
        mask_id, mask_slots = self._special_ids[2], count_mask_slots(self.length, self._slot_count)
        batch = mask_tokens(inputs, self._special_ids, mask_id, mask_slots)
        return HostBatch(batch, len(rows), int(lengths.sum()))

    def _shuffle_units(self, epoch: int) -> np.ndarray:
        order = np.arange(len(self.spans), dtype=np.uint32)
        np.random.default_rng([self.seed, epoch]).shuffle(order)
        return order

    def _read_spans(self, spans: np.ndarray) -> TokenSequences:
        cls_id, sep_id = self._special_ids[:2]
        input_ids, token_type_ids = [], []
        for start, split, stop in spans.tolist():
            first = [cls_id, *self._tokens[start:split].tolist(), sep_id]
            second = [*self._tokens[split:stop].tolist(), sep_id] if split < stop else []
            input_ids.append(first + second)
            token_type_ids.append([0] * len(first) + [1] * len(second))
        return TokenSequences.from_lists(input_ids, token_type_ids)
