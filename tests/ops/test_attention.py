from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest

from electra_jax.ops.attention import compute_attention
from electra_jax.ops.dropout import derive_dropout_keys
from tests.ops.helpers import (
    assert_independent_bernoulli,
    assert_same_outputs_and_grads,
    generate_token_keys,
    sample_normal,
)


@pytest.mark.parametrize("query_count", [6, 4])
@pytest.mark.parametrize("rate", [0, 0.3])
def test_cpu_attention_equals_reference(rate, query_count):
    """Traced for an accelerator, the xla kernel is `reference_attention`."""
    segment_ids, keys = np.array([[1, 1, 1, 2, 2, 0]] * 2), generate_token_keys(2, 6)
    attention = partial(
        compute_attention,
        segment_ids=(segment_ids[:, :query_count], segment_ids),
        dropout_keys=(derive_dropout_keys(keys[:, :query_count], "attention"), keys),
        rate=rate,
        kernel="xla",
    )
    arguments = sample_normal((2, query_count, 2, 4), (2, 6, 2, 4), (2, 6, 2, 4))
    assert_same_outputs_and_grads(attention, attention, arguments)


@pytest.mark.slow
def test_splash_kernel_equals_reference():
    segment_ids = jnp.array([[1] * 50 + [2] * 70 + [0] * 8, [1] * 128])
    splash, reference = (
        partial(
            compute_attention,
            segment_ids=(segment_ids, segment_ids),
            dropout_keys=None,
            rate=0.0,
            kernel=kernel,
        )
        for kernel in ("splash-interpreted", "xla")
    )
    arguments = sample_normal(*[(2, 128, 2, 64)] * 3)
    assert_same_outputs_and_grads(splash, reference, arguments, atol=2e-5)


@pytest.mark.slow
def test_dropout_is_independent_across_queries_keys_and_heads():
    row_count, length, head_count = 20_000, 8, 2
    zeros = jnp.zeros((row_count, length, head_count, length))
    one_hot_values = zeros + jnp.eye(length)[:, None, :]
    segment_ids, keys = jnp.ones((row_count, length)), generate_token_keys(row_count, length)
    dropout_keys = derive_dropout_keys(keys, "attention"), keys
    probabilities = compute_attention(
        zeros, zeros, one_hot_values, (segment_ids, segment_ids), dropout_keys, 0.1, "xla"
    )
    assert float(probabilities.sum(-1).mean()) == pytest.approx(1, abs=0.002)
    assert_independent_bernoulli(np.asarray(probabilities).reshape(row_count, -1) == 0, 0.1)
