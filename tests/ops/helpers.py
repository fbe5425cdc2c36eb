"""Random inputs and assertions for the tests of array operations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binom, chisquare

from electra_jax.data.rng_keys import derive_step_key, fold_in
from electra_jax.ops.platform import target_platform


def sample_normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def generate_token_keys(*shape, step=0):
    return jnp.asarray(fold_in(derive_step_key(0, step), np.arange(np.prod(shape))).reshape(shape))


def compute_outputs_and_grads(function, arguments):
    """Return the outputs of a plain call and of a differentiated call, and a random VJP."""

    @jax.jit
    def run_function(*arguments):
        outputs, backward = jax.vjp(function, *arguments)
        leaves, structure = jax.tree.flatten(outputs)
        cotangents = structure.unflatten(sample_normal(*(leaf.shape for leaf in leaves)))
        return function(*arguments), outputs, backward(cotangents)

    return run_function(*arguments)


def assert_same_outputs_and_grads(function, reference, arguments, atol=1e-5):
    """`reference` is traced for an accelerator, so that it calls no CPU variant."""
    actual = compute_outputs_and_grads(function, arguments)
    with target_platform("gpu"):
        expected = compute_outputs_and_grads(reference, arguments)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=atol), actual, expected)


def assert_independent_bernoulli(is_dropped, rate):
    """Assert that columns have mean `rate` and no correlation, and that row sums are binomial."""
    row_count, column_count = is_dropped.shape
    assert np.abs(is_dropped.mean(0) - rate).max() < 5 * np.sqrt(rate * (1 - rate) / row_count)
    z_scores = np.corrcoef(is_dropped.T)[np.triu_indices(column_count, 1)] * np.sqrt(row_count)
    assert np.abs(z_scores).max() < 6 and z_scores.std() == pytest.approx(1, abs=0.03)
    edges = np.unique(binom.ppf(np.linspace(0.01, 0.99, 20), column_count, rate))
    expected = row_count * np.diff([0, *binom.cdf(edges, column_count, rate), 1])
    observed = np.bincount(np.searchsorted(edges, is_dropped.sum(1)), minlength=len(expected))
    assert chisquare(observed, expected).pvalue > 0.001
