"""The pretraining gradients are invariant to microbatching and packing."""

import jax
import numpy as np
import pytest

from electra_jax import PretrainSettings, Runtime
from electra_jax.data.packing import TokenSequences
from electra_jax.data.pretraining_batches import PretrainingLoader
from electra_jax.data.token_cache import TokenCache
from electra_jax.data.tokenizer import load_vocabulary
from electra_jax.tasks.pretraining.electra_job import build_electra_job, build_manifest
from electra_jax.training import parallel
from electra_jax.training.step import TrainState, compute_gradients

pytestmark = pytest.mark.slow


def compute_batch_gradients(run, accumulation, as_published=False):
    """Return the gradients of one batch of `run`'s corpus, and that batch."""
    settings = PretrainSettings(
        length=32, batch_size=12, dropout=0.1, attention_dropout=0.1, as_published=as_published
    )
    vocabulary, cache = load_vocabulary(run / "model"), TokenCache(run / "tokens")
    manifest, runtime = (
        build_manifest(settings, vocabulary, None),
        Runtime(accumulation=accumulation),
    )
    job, _ = build_electra_job(manifest, cache, vocabulary, settings, runtime)
    batch = job.get_batch(3, job.sharding.local_row_indices)
    microbatch_count = job.sharding.count_microbatches(batch.row_count)

    def compute_device_gradients(params, arrays):
        state = TrainState(params, {}, {})
        return compute_gradients(job.objective, state, arrays, microbatch_count)[0]

    inputs = parallel.replicate(job.params), job.sharding.shard(batch.arrays)
    return parallel.copy_to_host(
        parallel.map_over_devices(compute_device_gradients)(*inputs)
    ), batch


def assert_same_gradients(actual, expected):
    for network in "encoder", "generator":
        assert np.abs(actual[f"{network}.layers.0.value.weight"]).max() > 1e-5
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), actual, expected)


def test_accumulated_gradients_equal_single_microbatch(pretrained):
    assert_same_gradients(*(compute_batch_gradients(pretrained, count)[0] for count in (3, 1)))


def test_packed_gradients_equal_one_example_per_row(pretrained, monkeypatch):
    actual, packed_batch = compute_batch_gradients(pretrained, 12, as_published=True)
    monkeypatch.setattr("electra_jax.data.pretraining_batches.MAX_BEST_FIT_SLOTS", 1)
    expected, padded_batch = compute_batch_gradients(pretrained, 12, as_published=True)
    assert packed_batch.row_count < padded_batch.row_count == 12
    assert_same_gradients(actual, expected)


def test_batch_without_maskable_tokens_has_finite_gradients(pretrained, monkeypatch):
    def read_special_tokens(loader, spans):
        return TokenSequences.from_lists([loader._special_ids[:2]] * len(spans))

    monkeypatch.setattr(PretrainingLoader, "_read_spans", read_special_tokens)
    grads, batch = compute_batch_gradients(pretrained, 1)
    assert not batch.arrays.is_masked.any()
    assert all(np.isfinite(value).all() for value in grads.values())
