from functools import partial

import jax.numpy as jnp
import pytest

from electra_jax.ops.matmul import linear, reference_linear
from tests.ops.helpers import assert_same_outputs_and_grads, sample_normal


# The two shapes select the two operand orders of `cpu_transposed_matmul`.
@pytest.mark.parametrize(("in_size", "out_size"), [(3, 7), (7, 3)])
def test_cpu_linear_equals_reference(in_size, out_size):
    arguments = sample_normal((5, in_size), (out_size, in_size))
    assert_same_outputs_and_grads(linear, partial(reference_linear, dtype=jnp.float32), arguments)
