import time

import pytest

from electra_jax.common.prefetch import prefetch_map


@pytest.mark.parametrize("thread_count", [1, 3])
def test_prefetch_preserves_order_and_bounds_lookahead(thread_count):
    started_indices = []

    def load_item(index):
        started_indices.append(index)
        time.sleep(index % 3 / 500)
        return index

    results = prefetch_map(load_item, range(40), thread_count)
    for expected, actual in zip(range(40), results, strict=True):
        assert actual == expected and max(started_indices) <= expected + 2 * thread_count
