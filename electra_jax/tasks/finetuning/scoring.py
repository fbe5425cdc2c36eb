"""A model's outputs for any number of examples, computed on packed rows."""

from collections.abc import Callable
from functools import cache

import numpy as np
from jax import Array

from electra_jax.data.example_batches import ExampleBatch, locate_tokens, pack_examples
from electra_jax.data.packing import TokenSequences, pack_best_fit, select_rows
from electra_jax.data.word_windows import WordWindows
from electra_jax.models.params import Params
from electra_jax.training.inference import BatchedInference

MIN_ROW_LENGTH, TOKENS_PER_SLOT = 128, 12


class SequenceScorer:
    """Row lengths are powers of two, so that a few long examples do not slow down the others."""

    def __init__(
        self, forward: Callable[[Params, ExampleBatch[Array]], Array], microbatch_tokens: int
    ) -> None:
        self._get_inference = cache(
            lambda length: BatchedInference(forward, max(1, microbatch_tokens // length))
        )

    def __call__(
        self, replicated: Params, sequences: TokenSequences, indices: np.ndarray | None = None
    ) -> np.ndarray:
        """Return an output for each sequence or, for `WordWindows`, an array for each text.

        With `indices`, return the flat outputs of those sequences, or of their words, in order.
        """
        selected = np.arange(len(sequences)) if indices is None else indices
        lengths = np.maximum(sequences.lengths[selected], MIN_ROW_LENGTH)
        lengths = 2 ** np.ceil(np.log2(lengths)).astype(int)
        buckets = {n: selected[lengths == n] for n in np.unique(lengths).tolist()}
        parts = [self._score_bucket(replicated, sequences, *bucket) for bucket in buckets.items()]
        output_ids, outputs = map(np.concatenate, zip(*parts, strict=True))
        outputs = outputs[np.argsort(output_ids)]
        if isinstance(sequences, WordWindows) and indices is None:
            return np.fromiter(np.split(outputs, np.cumsum(sequences.word_counts)[:-1]), object)
        return outputs

    def _score_bucket(
        self, replicated: Params, sequences: TokenSequences, length: int, indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of examples or of words, and their outputs."""
        slot_count = length // TOKENS_PER_SLOT
        rows = pack_best_fit(sequences.lengths[indices], length, slot_count)
        rows = [indices[row].tolist() for row in rows]

        def get_rows(row_indices: np.ndarray) -> ExampleBatch[np.ndarray]:
            example_indices = select_rows(rows, row_indices, slot_count)
            return pack_examples(sequences, example_indices, length, np.zeros(1, np.uint32))

        outputs = self._get_inference(length)(replicated, len(rows), get_rows)
        output_ids = select_rows(rows, np.arange(len(rows)), slot_count)
        if isinstance(sequences, WordWindows):
            tokens = locate_tokens(sequences, output_ids, get_rows(np.arange(len(rows))).inputs)
            output_ids = np.where(tokens >= 0, sequences.word_ids[tokens], -1)
        return output_ids[output_ids >= 0], outputs[output_ids >= 0]
