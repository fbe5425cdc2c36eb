import numpy as np
import pytest

from electra_jax.data.pretraining_batches import PretrainingLoader


@pytest.mark.parametrize("fill_rows", [True, False])
def test_requested_rows_equal_those_of_full_batch(token_cache, vocabulary, fill_rows):
    documents, _ = token_cache.split_documents()
    loader = PretrainingLoader(
        token_cache, documents, vocabulary, length=64, batch_size=12, fill_rows=fill_rows, seed=1
    )
    full, subset = loader.get_batch(7, np.arange(12)), loader.get_batch(7, np.array([5, 2, 40]))
    segment_ids = full.arrays.inputs.segment_ids
    assert (segment_ids > 0).sum() == full.token_count == subset.token_count
    if not fill_rows:
        assert segment_ids.max(1).sum() == 12 > full.row_count
    for name in "masked_input_ids", "is_masked", "sampling_noise":
        actual, expected = getattr(subset.arrays, name), getattr(full.arrays, name)
        np.testing.assert_array_equal(actual[:2], expected[[5, 2]])
    assert not subset.arrays.inputs.segment_ids[2].any() and not subset.arrays.is_masked[2].any()
