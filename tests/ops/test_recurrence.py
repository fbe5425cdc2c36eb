import numpy as np
import pytest

from electra_jax.ops.matmul import CPU_VECTOR_SIZE
from electra_jax.ops.recurrence import GATE_COUNTS, CellInputs, reference_recurrence, run_recurrence
from tests.ops.helpers import assert_same_outputs_and_grads, sample_normal

LENGTH, HIDDEN_SIZE = 5, 3


def build_recurrence(implementation, cell, reverse, row_count):
    """Return a function of the differentiable arguments, and random values for them."""
    gate_size, state_shape = GATE_COUNTS[cell] * HIDDEN_SIZE, (row_count, HIDDEN_SIZE)
    weight, gates, candidate, *carry = sample_normal(
        (gate_size, HIDDEN_SIZE),
        (LENGTH, row_count, gate_size),
        (LENGTH, *state_shape),
        *[state_shape] * (2 if cell == "lstm" else 1),
    )
    keep = (np.arange(LENGTH * row_count) % 7 != 3).reshape(LENGTH, row_count, 1).astype(np.float32)

    def run_implementation(weight, carry, gates, candidate):
        return implementation(cell, reverse, weight, carry, CellInputs(gates, candidate, keep))

    return run_implementation, (weight, tuple(carry), gates, candidate if cell == "gru" else None)


# The two row counts select the two operand orders of `prepare_cpu_linear`.
@pytest.mark.parametrize("row_count", [2, CPU_VECTOR_SIZE])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_cpu_recurrence_equals_reference(cell, reverse, row_count):
    recurrence, arguments = build_recurrence(run_recurrence, cell, reverse, row_count)
    reference, _ = build_recurrence(reference_recurrence, cell, reverse, row_count)
    assert_same_outputs_and_grads(recurrence, reference, arguments)
