import numpy as np
import pytest
from scipy.stats import chisquare

from electra_jax.data.masking import count_mask_slots, mask_tokens
from electra_jax.data.packing import TokenSequences, build_packed_inputs

PAD_ID, CLS_ID, SEP_ID, MASK_ID, FIRST_WORD_ID = 0, 2, 3, 4, 10


def build_masked_batch(lengths, row_count, row_length):
    """Pack examples of `lengths` into every row. Also return each token's selection count."""
    examples = [[CLS_ID, *range(FIRST_WORD_ID, FIRST_WORD_ID + n - 2), SEP_ID] for n in lengths]
    indices = np.tile(np.arange(len(lengths)), (row_count, 1))
    keys = np.random.default_rng(0).integers(2**32, size=indices.shape, dtype=np.uint32)
    inputs, _ = build_packed_inputs(TokenSequences.from_lists(examples), indices, keys, row_length)
    slot_count = count_mask_slots(row_length, len(lengths))
    batch = mask_tokens(inputs, [PAD_ID, CLS_ID, SEP_ID, MASK_ID], MASK_ID, slot_count)
    selection_counts = np.zeros(inputs.input_ids.shape, int)
    rows = np.arange(row_count)[:, None]
    np.add.at(selection_counts, (rows, batch.masked_positions), batch.is_masked)
    return batch, selection_counts


def test_masking_has_electra_distribution():
    batch, selection_counts = build_masked_batch([80, 37, 3, 2], 4000, 128)
    input_ids, segment_ids = batch.inputs.input_ids, batch.inputs.segment_ids
    assert selection_counts.max() == 1, "positions are sampled without replacement"
    assert not selection_counts[input_ids < FIRST_WORD_ID].any(), "no special token or padding"
    for segment_id, expected in enumerate([12, 6, 1, 0], 1):
        assert ((selection_counts * (segment_ids == segment_id)).sum(1) == expected).all()
    assert chisquare(selection_counts[:, 1:79].sum(0)).pvalue > 0.001
    is_changed = batch.masked_input_ids != input_ids
    assert (batch.masked_input_ids[is_changed] == MASK_ID).all(), "no random replacement"
    assert not is_changed[selection_counts == 0].any()
    assert is_changed[selection_counts == 1].mean() == pytest.approx(0.85, abs=0.005)


@pytest.mark.parametrize("seed", range(20))
def test_slot_count_fits_all_selected_tokens(seed):
    lengths = np.random.default_rng(seed).choice([3, 4, 10, 17, 30, 37], 8).tolist()
    _, selection_counts = build_masked_batch(lengths, 2, sum(lengths))
    assert (selection_counts.sum(1) == sum(max(1, round(0.15 * n)) for n in lengths)).all()
