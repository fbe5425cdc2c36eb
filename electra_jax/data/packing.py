"""Sequence packing: examples of any length, concatenated into rows of one length."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt32

from electra_jax.data.rng_keys import fold_in


class PackedInputs[A](NamedTuple):
    """Model inputs. In every batch type, `A` is `np.ndarray` on the host or `jax.Array`."""

    input_ids: Int[A, "rows length"]
    token_type_ids: Int[A, "rows length"]
    position_ids: Int[A, "rows length"]
    """Restart at 0 in each example."""
    segment_ids: Int[A, "rows length"]
    """1 for a row's first example, 2 for its second, and so on; 0 for padding."""
    rng_keys: UInt32[A, "rows length"]


class HostBatch[Arrays](NamedTuple):
    """The rows that one host requested, with totals over all hosts."""

    arrays: Arrays
    row_count: int
    """Rows from this index on are empty, and need not be computed."""
    token_count: int


@dataclass(frozen=True)
class TokenSequences:
    """Variable-length token sequences, concatenated."""

    input_ids: np.ndarray
    token_type_ids: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray

    @classmethod
    def from_lists(
        cls, input_ids: Sequence[Sequence[int]], token_type_ids: Sequence[Sequence[int]] = ()
    ) -> "TokenSequences":
        """Without `token_type_ids`, every token has type 0."""
        lengths = np.fromiter(map(len, input_ids), np.int64, len(input_ids))
        flat_ids = np.fromiter(chain.from_iterable(input_ids), np.int32)
        flat_types = np.fromiter(chain.from_iterable(token_type_ids), np.int8)
        flat_types = flat_types if token_type_ids else np.zeros(len(flat_ids), np.int8)
        return cls(flat_ids, flat_types, lengths, np.cumsum(lengths) - lengths)

    @classmethod
    def concatenate(cls, parts: Sequence["TokenSequences"]) -> "TokenSequences":
        input_ids, token_type_ids, lengths = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("input_ids", "token_type_ids", "lengths")
        )
        return cls(input_ids, token_type_ids, lengths, np.cumsum(lengths) - lengths)

    def __len__(self) -> int:
        return len(self.lengths)


def pack_best_fit(lengths: np.ndarray, row_length: int, slot_count: int) -> list[list[int]]:
    """Return each row's indices into `lengths`, at most `slot_count`, by best-fit decreasing."""
    rows: list[list[int]] = []
    open_rows: list[tuple[int, int]] = []  # (free tokens, row index), ascending
    order = np.argsort(-lengths, kind="stable")
    for index, length in zip(order.tolist(), lengths[order].tolist(), strict=True):
        best_fit = bisect_left(open_rows, (length, 0))
        if best_fit == len(open_rows):
            capacity, row = row_length, len(rows)
            rows.append([])
        else:
            capacity, row = open_rows.pop(best_fit)
        rows[row].append(index)
        if len(rows[row]) < slot_count:
            insort(open_rows, (capacity - length, row))
    return rows


def select_rows(
    rows: Sequence[Sequence[int]], row_indices: np.ndarray, slot_count: int
) -> Int[np.ndarray, "rows slots"]:
    """Return the example indices of the rows at `row_indices`, with -1 in empty slots."""
    example_indices = np.full((len(row_indices), slot_count), -1, np.int32)
    for index, row in enumerate(row_indices.tolist()):
        if row < len(rows):
            example_indices[index, : len(rows[row])] = rows[row]
    return example_indices


def build_packed_inputs(
    sequences: TokenSequences,
    example_indices: Int[np.ndarray, "rows slots"],
    example_keys: UInt32[np.ndarray, "rows slots"],
    row_length: int,
) -> tuple[PackedInputs[np.ndarray], Int[np.ndarray, "rows slots"]]:
    """Copy the `sequences` at `example_indices` into rows. Also return their start offsets."""
    row, slot = np.nonzero(example_indices >= 0)
    indices = example_indices[row, slot]
    slot_lengths = np.zeros(example_indices.shape, np.int32)
    slot_lengths[row, slot] = lengths = sequences.lengths[indices]
    starts = np.where(example_indices >= 0, np.cumsum(slot_lengths, axis=1) - slot_lengths, 0)

    positions = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    source = np.repeat(sequences.starts[indices], lengths) + positions
    destination = np.repeat(row * row_length + starts[row, slot], lengths) + positions

    def scatter(values: np.ndarray, dtype: type = np.int32) -> np.ndarray:
        flat: np.ndarray = np.zeros(len(example_indices) * row_length, dtype)
        flat[destination] = values
        return flat.reshape(-1, row_length)

    token_keys = fold_in(np.repeat(example_keys[row, slot], lengths), positions)
    inputs = PackedInputs(
        input_ids=scatter(sequences.input_ids[source]),
        token_type_ids=scatter(sequences.token_type_ids[source]),
        position_ids=scatter(positions),
        segment_ids=scatter(np.repeat(slot + 1, lengths)),
        rng_keys=scatter(token_keys, np.uint32),
    )
    return inputs, starts.astype(np.int32)
