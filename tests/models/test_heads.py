import jax
import numpy as np
import pytest
import torch

from electra_jax.data.example_batches import pack_examples
from electra_jax.data.packing import TokenSequences
from electra_jax.models.heads import RECURRENT_SIZE, RecurrentPooler
from electra_jax.models.params import bind_params, initialize_params
from electra_jax.ops.matmul import CPU_VECTOR_SIZE

# The row, start and stop of each example in the packed batch.
SPANS = (0, 0, 3), (0, 3, 4), (0, 4, 6), (1, 0, 7)


def to_torch_name(name):
    direction, param_name = name.split(".")
    return f"{param_name}_l0" + ("_reverse" if direction == "backward" else "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bidirectional", "row_count"), [(False, 2), (True, 2), (True, CPU_VECTOR_SIZE)]
)
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_packed_recurrent_pooler_equals_torch_on_each_example(cell, bidirectional, row_count):
    model, rng = RecurrentPooler(cell, 5, bidirectional), np.random.default_rng(0)
    params, x = initialize_params(model, 0), rng.standard_normal((row_count, 7, 5), np.float32)
    cotangent = rng.standard_normal((len(SPANS), model.output_size), np.float32)
    sequences = TokenSequences.from_lists([range(start, stop) for _, start, stop in SPANS])
    indices = np.array([[0, 1, 2], [3, -1, -1], *[[-1, -1, -1]] * (row_count - 2)])
    batch = pack_examples(sequences, indices, 7, np.ones(1, np.uint32))

    def compute_loss(params, x):
        states = bind_params(model, params)(x, batch)[batch.is_present]
        return (states * cotangent).sum(), states

    (grads, grad_x), states = jax.jit(jax.grad(compute_loss, (0, 1), has_aux=True))(params, x)

    reference = getattr(torch.nn, cell.upper())(5, RECURRENT_SIZE, bidirectional=bidirectional)
    reference.load_state_dict({to_torch_name(name): torch.tensor(params[name]) for name in params})
    torch_x = torch.tensor(x, requires_grad=True)
    carries = [reference(torch_x[row, start:stop])[1] for row, start, stop in SPANS]
    expected = torch.stack([(carry[0] if cell == "lstm" else carry).ravel() for carry in carries])
    (expected * torch.tensor(cotangent)).sum().backward()

    np.testing.assert_allclose(states, expected.detach(), atol=1e-6)
    np.testing.assert_allclose(grad_x, torch_x.grad, atol=1e-5)
    for name, grad in grads.items():
        np.testing.assert_allclose(grad, getattr(reference, to_torch_name(name)).grad, atol=1e-5)
