import numpy as np
import pytest

from electra_jax.data.packing import pack_best_fit


@pytest.mark.parametrize("seed", range(10))
def test_best_fit_packs_each_example_once_within_limits(seed):
    lengths = np.random.default_rng(seed).integers(1, 65, 500)
    rows = pack_best_fit(lengths, row_length=64, slot_count=5)
    assert sorted(index for row in rows for index in row) == list(range(500))
    assert all(lengths[row].sum() <= 64 and len(row) <= 5 for row in rows)
    assert lengths.sum() / (64 * len(rows)) > 0.9
