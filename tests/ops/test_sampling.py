import jax
import numpy as np
from scipy.stats import chisquare

from electra_jax.data.rng_keys import to_uniform
from electra_jax.ops.sampling import sample_categorical
from tests.ops.helpers import generate_token_keys


def test_samples_follow_distribution_and_exclude_zero_probabilities():
    weights = np.exp(np.random.default_rng(0).normal(size=300)).astype(np.float32)
    weights[[0, 127, 128, 299]] = 0
    noise = to_uniform(np.asarray(generate_token_keys(60_000, 2)))
    extreme_keys = np.array([[0, 0], [0, -1], [-1, 0], [-1, -1]]).astype(np.uint32)
    noise[:4] = to_uniform(extreme_keys)
    samples = jax.jit(sample_categorical)(np.tile(weights, (len(noise), 1)), noise)
    observed = np.bincount(samples, minlength=300)
    assert len(observed) == 300 and not observed[weights == 0].any()
    expected = len(noise) * weights.astype(float) / weights.sum(dtype=float)
    assert chisquare(observed[weights > 0], expected[weights > 0]).pvalue > 0.001
