"""Token masking for masked language modeling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from electra_jax.data.packing import PackedInputs
from electra_jax.data.rng_keys import fold_in, to_uniform

# From Google's ELECTRA: the other selected tokens stay unchanged, and none becomes a random token.
MASK_RATE, MASK_TOKEN_FRACTION = 0.15, 0.85

_SELECTION_SALT, _MASK_TOKEN_SALT, _BLOCK_SALT, _TOKEN_SALT = range(4)


class MaskedBatch[A](NamedTuple):
    inputs: PackedInputs[A]
    masked_input_ids: Int[A, "rows length"]
    masked_positions: Int[A, "rows slots"]
    is_masked: Bool[A, "rows slots"]
    """False in the slots that only pad `masked_positions`."""
    sampling_noise: Float[A, "rows slots 2"]
    """Uniform random numbers for sampling each replacement."""


def count_mask_slots(row_length: int, examples_per_row: int) -> int:
    """Return the maximum masked tokens in a row. Each example rounds up by at most 0.55."""
    return min(row_length, int(MASK_RATE * row_length + 0.55 * examples_per_row + 1e-6))


def mask_tokens(
    inputs: PackedInputs[np.ndarray], special_ids: Sequence[int], mask_id: int, slot_count: int
) -> MaskedBatch[np.ndarray]:
    """Select 15% of each example without replacement, never padding or one of `special_ids`."""
    row_count, length = inputs.input_ids.shape
    row = np.arange(row_count)[:, None]
    example_ids = row * (length + 1) + inputs.segment_ids
    quota = np.maximum(1, np.round(MASK_RATE * np.bincount(example_ids.ravel())))[example_ids]
    is_eligible = (inputs.segment_ids > 0) & ~np.isin(inputs.input_ids, special_ids)

    # Shuffle within each example, eligible tokens first. `position_ids` then ranks the result.
    starts = (np.arange(length) - inputs.position_ids).astype(np.int64)
    noise = fold_in(inputs.rng_keys, _SELECTION_SALT).astype(np.int64)
    order = np.argsort(starts << 33 | np.where(is_eligible, noise, 1 << 32), axis=1, kind="stable")
    is_selected = np.zeros_like(is_eligible)
    is_selected[row, order] = (inputs.position_ids < quota) & is_eligible[row, order]

    positions = np.argsort(~is_selected, axis=1, kind="stable")[:, :slot_count].astype(np.int32)
    is_hidden = to_uniform(fold_in(inputs.rng_keys, _MASK_TOKEN_SALT)) < MASK_TOKEN_FRACTION
    masked_ids = np.where(is_selected & is_hidden, mask_id, inputs.input_ids).astype(np.int32)
    slot_keys = inputs.rng_keys[row, positions]
    sampling_noise = to_uniform(fold_in(slot_keys[..., None], np.array([_BLOCK_SALT, _TOKEN_SALT])))
    return MaskedBatch(inputs, masked_ids, positions, is_selected[row, positions], sampling_noise)
