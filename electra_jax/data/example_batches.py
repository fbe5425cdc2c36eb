"""Batches of labeled examples, packed into rows of one shape."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from electra_jax.data.packing import (
    HostBatch,
    PackedInputs,
    TokenSequences,
    build_packed_inputs,
    pack_best_fit,
    select_rows,
)
from electra_jax.data.rng_keys import derive_step_key, fold_in
from electra_jax.data.word_windows import WordWindows

# The fixed cost of a microbatch, in tokens.
MICROBATCH_OVERHEAD_TOKENS = 64
# At this row length, attention doubles the cost of a token.
DOUBLE_COST_ROW_LENGTH = 1000


class ExampleBatch[A](NamedTuple):
    """Each example occupies one slot of its row, and the tokens from `starts` to `ends`."""

    inputs: PackedInputs[A]
    starts: Int[A, "rows slots"]
    ends: Int[A, "rows slots"]
    is_present: Bool[A, "rows slots"]


class LabeledBatch[A](NamedTuple):
    examples: ExampleBatch[A]
    targets: Shaped[A, "rows outputs *labels"]
    has_target: Bool[A, "rows outputs"]
    """`outputs` are the slots, or in a token-level task the tokens."""
    step_values: tuple[Shaped[A, " rows"], ...] = ()
    """Per-step scalars that a model needs, repeated for each row."""


class RowShape(NamedTuple):
    length: int
    slot_count: int


def pack_examples(
    sequences: TokenSequences,
    example_indices: Int[np.ndarray, "rows slots"],
    row_length: int,
    step_key: np.ndarray,
) -> ExampleBatch[np.ndarray]:
    example_keys, is_present = fold_in(step_key, example_indices), example_indices >= 0
    inputs, starts = build_packed_inputs(sequences, example_indices, example_keys, row_length)
    ends = np.where(is_present, starts + sequences.lengths[example_indices] - 1, 0)
    return ExampleBatch(inputs, starts, ends.astype(np.int32), is_present)


def locate_tokens(
    sequences: TokenSequences, example_indices: np.ndarray, inputs: PackedInputs[np.ndarray]
) -> Int[np.ndarray, "rows length"]:
    """Return each packed token's index in `sequences.input_ids`, or -1 for padding."""
    indices = np.take_along_axis(example_indices, np.maximum(inputs.segment_ids - 1, 0), axis=1)
    return np.where(inputs.segment_ids > 0, sequences.starts[indices] + inputs.position_ids, -1)


class LengthBalancedSampler:
    """Shuffled batches with nearly equal token counts, so that one compiled shape fits them all.

    With `strata`, each batch also has the same class proportions. Class imbalance between batches
    dominates the early gradient noise, and can leave a weak encoder at the majority class.
    """

    def __init__(
        self, lengths: np.ndarray, batch_size: int, seed: int, strata: np.ndarray | None = None
    ) -> None:
        strata = np.zeros(len(lengths)) if strata is None else strata
        self._strata = np.unique(strata, axis=0, return_inverse=True)[1].ravel()
        self.lengths, self.batch_size, self.seed = lengths, min(batch_size, len(lengths)), seed
        self.steps_per_epoch = math.ceil(len(lengths) / batch_size)
        self._get_epoch_batches = lru_cache(2)(self._assign_batches)

    def get_indices(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, self.steps_per_epoch)
        batch = self._get_epoch_batches(epoch)[index]
        return batch[batch >= 0]

    def _assign_batches(self, epoch: int) -> np.ndarray:
        """Split the sorted examples into groups, and give each batch one example of each group."""
        rng, count = np.random.default_rng([self.seed, epoch]), self.steps_per_epoch
        # The jitter changes which examples are batched together from one epoch to the next.
        jittered = self.lengths * rng.lognormal(0, 0.1, len(self.lengths))
        groups = np.split(np.lexsort([-jittered, self._strata]), range(count, len(jittered), count))
        batches, token_counts = np.full((count, self.batch_size), -1), np.zeros(count)
        for slot, group in enumerate(sorted(groups, key=lambda group: -self.lengths[group].mean())):
            order = np.argsort(-self.lengths[group], kind="stable")
            batches_by_size = np.argsort(token_counts, kind="stable")[: len(group)]
            batches[batches_by_size, slot] = group[order]
            token_counts[batches_by_size] += self.lengths[group][order]
        return rng.permutation(batches)

    def choose_row_shape(
        self, device_count: int, microbatch_tokens: int, length_multiple: int
    ) -> tuple[RowShape, int]:
        """Return the row shape and the microbatch size with the lowest estimated cost."""
        sample = [self.lengths[self.get_indices(step)] for step in range(self.steps_per_epoch)[:32]]
        min_length = length_multiple * math.ceil(self.lengths.max() / length_multiple)
        candidates = []
        for length in range(min_length, max(min_length + 48, 160) + 1, length_multiple):
            slot_count = min(self.batch_size, 4 * math.ceil(length / self.lengths.mean() / 2))
            row_counts = np.array([len(pack_best_fit(b, length, slot_count)) for b in sample])
            device_rows = np.ceil(row_counts / device_count)
            max_size = int(min(device_rows.max(), max(1, microbatch_tokens // length)))
            for size in range(1, max_size + 1):
                work = size * length * (1 + length / DOUBLE_COST_ROW_LENGTH)
                cost = np.ceil(device_rows / size).mean() * (work + MICROBATCH_OVERHEAD_TOKENS)
                candidates.append((cost, RowShape(length, slot_count), size))
        return min(candidates)[1:]


@dataclass(frozen=True)
class ExampleLoader:
    sequences: TokenSequences
    targets: np.ndarray
    """One for each sequence or, for `WordWindows`, a class id for each word."""
    sampler: LengthBalancedSampler
    shape: RowShape

    def get_batch(self, step: int, row_indices: np.ndarray) -> HostBatch[LabeledBatch[np.ndarray]]:
        indices = self.sampler.get_indices(step)
        lengths = self.sequences.lengths[indices]
        rows = [indices[row].tolist() for row in pack_best_fit(lengths, *self.shape)]
        example_indices = select_rows(rows, row_indices, self.shape.slot_count)
        step_key = derive_step_key(self.sampler.seed, step)
        examples = pack_examples(self.sequences, example_indices, self.shape.length, step_key)
        if isinstance(self.sequences, WordWindows):
            tokens = locate_tokens(self.sequences, example_indices, examples.inputs)
            word_ids = np.where(tokens >= 0, self.sequences.word_ids[tokens], -1)
            batch = LabeledBatch(examples, self.targets[word_ids], word_ids >= 0)
        else:
            batch = LabeledBatch(examples, self.targets[example_indices], examples.is_present)
        return HostBatch(batch, len(rows), int(lengths.sum()))
