import numpy as np
import pytest

from electra_jax.data.example_batches import LengthBalancedSampler


def sample_epoch(example_count, batch_size, epoch):
    lengths = np.random.default_rng(0).integers(5, 100, example_count)
    sampler = LengthBalancedSampler(lengths, batch_size, seed=3)
    steps = range(epoch * sampler.steps_per_epoch, (epoch + 1) * sampler.steps_per_epoch)
    return [sampler.get_indices(step).tolist() for step in steps]


@pytest.mark.parametrize("epoch", [0, 1])
@pytest.mark.parametrize(("example_count", "batch_size"), [(1000, 32), (33, 32), (5, 32), (64, 1)])
def test_epoch_contains_each_example_once(example_count, batch_size, epoch):
    batches = sample_epoch(example_count, batch_size, epoch)
    assert sorted(index for batch in batches for index in batch) == list(range(example_count))
    assert max(map(len, batches)) <= batch_size


def test_epochs_have_no_batch_in_common():
    first, second = (set(map(frozenset, sample_epoch(1000, 32, epoch))) for epoch in (0, 1))
    assert not first & second
