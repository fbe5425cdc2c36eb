import numpy as np
import pytest

from electra_jax.data.streams import StreamLoader


@pytest.mark.parametrize("seed", range(20))
def test_epoch_reads_each_text_once_and_in_order(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, 30, rng.integers(1, 12))
    starts = 100 * np.arange(len(lengths))
    max_streams, window = int(rng.integers(1, 9)), int(rng.integers(2, 9))
    loader = StreamLoader(np.arange(2000), starts, lengths, max_streams, window, seed)
    steps = range(loader.steps_per_epoch, 2 * loader.steps_per_epoch)
    batches = [loader.get_batch(step, np.arange(10)) for step in steps]
    input_ids, targets, is_present = (
        np.concatenate([getattr(batch.arrays, name) for batch in batches], axis=1)
        for name in ("input_ids", "targets", "is_present")
    )
    tokens = [input_ids[0, 0], *targets[is_present]]
    assert input_ids[is_present].tolist() == tokens[:-1]
    order = dict.fromkeys(token // 100 for token in tokens)
    assert tokens == [starts[text] + offset for text in order for offset in range(lengths[text])]
    assert len(order) == len(lengths)
    assert sum(batch.token_count for batch in batches) == is_present.sum()
    is_continued = [batch.arrays.is_continued[0] for batch in batches]
    assert is_continued == [step > steps[0] for step in steps]
