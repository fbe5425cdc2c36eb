import jax.numpy as jnp
import numpy as np
import pytest

from electra_jax.ops.dropout import apply_dropout, derive_dropout_keys
from tests.ops.helpers import assert_independent_bernoulli, generate_token_keys


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_is_independent_across_features_sites_and_steps(rate):
    site_keys = [
        derive_dropout_keys(generate_token_keys(20_000, step=step), site)
        for site, step in [("mix", 0), ("feed", 0), ("mix", 1)]
    ]
    outputs = np.hstack([apply_dropout(jnp.ones((20_000, 128)), keys, rate) for keys in site_keys])
    np.testing.assert_allclose(np.unique(outputs), [0, 1 / (1 - rate)], rtol=1e-6)
    assert_independent_bernoulli(outputs == 0, rate)
