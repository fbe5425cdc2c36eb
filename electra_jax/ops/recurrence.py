"""The time loop of an LSTM or a GRU, with PyTorch's equations and gate order."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from electra_jax.ops.matmul import cpu_transposed_matmul, linear, prepare_cpu_linear
from electra_jax.ops.platform import is_cpu_target

CellType = Literal["lstm", "gru"]
GATE_COUNTS = {"lstm": 4, "gru": 3}
Carry = tuple[Float[Array, "rows size"], ...]
"""The hidden state, and in an LSTM also the cell state."""


class CellInputs(NamedTuple):
    gates: Float[Array, "length rows gates"]
    """The gates' pre-activations, without the hidden state's contribution."""
    candidate: Float[Array, "length rows size"] | None
    """A GRU's input to its candidate state, which the reset gate does not scale."""
    keep: Float[Array, "length rows 1"]
    """0 where the carry is reset before the step, and otherwise 1."""


def run_recurrence(
    cell: CellType, reverse: bool, weight: Array, carry: Carry, inputs: CellInputs
) -> tuple[Float[Array, "length rows size"], Carry]:
    """Return the hidden states and the final carry. `weight` is the hidden-to-hidden matrix."""
    implementation = _cpu_recurrence if is_cpu_target() else reference_recurrence
    return implementation(cell, reverse, weight, carry, inputs)


def reference_recurrence(
    cell: CellType, reverse: bool, weight: Array, carry: Carry, inputs: CellInputs
) -> tuple[Array, Carry]:
    def project(hidden: Array) -> Array:
        return linear(hidden.astype(weight.dtype), weight, jnp.float32)

    return _scan_cell(cell, reverse, project, carry, inputs)[0]


def _scan_cell(
    cell: CellType, reverse: bool, project: Callable, carry: Carry, inputs: CellInputs
) -> tuple:
    def run_step(carry: Carry, inputs: CellInputs) -> tuple[Carry, tuple]:
        previous = tuple(inputs.keep * state for state in carry)
        gates = inputs.gates + project(previous[0])
        carry, residuals = _FORWARD_STEPS[cell](gates, inputs.candidate, previous)
        return carry, (carry[0], residuals, previous)

    carry, (outputs, residuals, previous) = jax.lax.scan(run_step, carry, inputs, reverse=reverse)
    return (outputs, carry), (residuals, previous)


def _lstm_forward(gates: Array, _: None, carry: Carry) -> tuple[Carry, tuple]:
    # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one fused tanh activates all four gates.
    activations = jnp.tanh(gates * np.float32([0.5, 0.5, 1, 0.5]).repeat(carry[0].shape[1]))
    input_gate, forget_gate, candidate, output_gate = jnp.split(activations, 4, axis=-1)
    cell_state = (1 + forget_gate) / 2 * carry[1] + (1 + input_gate) / 2 * candidate
    cell_tanh = jnp.tanh(cell_state)
    return ((1 + output_gate) / 2 * cell_tanh, cell_state), (activations, cell_tanh)


def _lstm_backward(residuals: tuple, carry: Carry, grad_carry: Carry) -> tuple:
    """Return the gradients of `_lstm_forward`'s arguments."""
    activations, cell_tanh = residuals
    input_gate, forget_gate, candidate, output_gate = jnp.split(activations, 4, axis=-1)
    grad_cell = grad_carry[1] + grad_carry[0] * (1 + output_gate) / 2 * (1 - cell_tanh**2)
    grad_gates = [
        grad_cell * candidate * (1 - input_gate**2) / 4,
        grad_cell * carry[1] * (1 - forget_gate**2) / 4,
        grad_cell * (1 + input_gate) / 2 * (1 - candidate**2),
        grad_carry[0] * cell_tanh * (1 - output_gate**2) / 4,
    ]
    return jnp.concatenate(grad_gates, axis=-1), None, (0, grad_cell * (1 + forget_gate) / 2)


def _gru_forward(gates: Array, candidate_input: Array, carry: Carry) -> tuple[Carry, tuple]:
    reset_gate, update_gate, candidate_hidden = jnp.split(gates, 3, axis=-1)
    candidate = jnp.tanh(candidate_input + jax.nn.sigmoid(reset_gate) * candidate_hidden)
    hidden = candidate + jax.nn.sigmoid(update_gate) * (carry[0] - candidate)
    return (hidden,), (gates, candidate_input)


def _gru_backward(residuals: tuple, carry: Carry, grad_carry: Carry) -> tuple:
    return jax.vjp(_gru_forward, *residuals, carry, has_aux=True)[1](grad_carry)


_FORWARD_STEPS: dict[CellType, Callable] = {"lstm": _lstm_forward, "gru": _gru_forward}
_BACKWARD_STEPS: dict[CellType, Callable] = {"lstm": _lstm_backward, "gru": _gru_backward}


def _cpu_forward(
    cell: CellType, reverse: bool, weight: Array, carry: Carry, inputs: CellInputs
) -> tuple:
    project = prepare_cpu_linear(weight, len(carry[0]))
    outputs, residuals = _scan_cell(cell, reverse, project, carry, inputs)
    return outputs, (weight, *residuals, inputs.keep)


def _cpu_backward(cell: CellType, reverse: bool, residuals: tuple, grads: tuple) -> tuple:
    """Compute the weight's gradient in one matmul. Autodiff would accumulate it at every step."""
    (weight, step_residuals, previous, keep), (grad_outputs, grad_carry) = residuals, grads
    project = prepare_cpu_linear(weight.T, len(grad_carry[0]))

    def run_step(grad_carry: Carry, inputs: tuple) -> tuple[Carry, CellInputs]:
        grad_output, residuals, previous, keep = inputs
        grad_carry = grad_carry[0] + grad_output, *grad_carry[1:]
        *grad_inputs, grad_carry = _BACKWARD_STEPS[cell](residuals, previous, grad_carry)
        grad_carry = grad_carry[0] + project(grad_inputs[0]), *grad_carry[1:]
        return tuple(keep * grad for grad in grad_carry), CellInputs._make([*grad_inputs, None])

    inputs = grad_outputs, step_residuals, previous, keep
    grad_carry, grad_inputs = jax.lax.scan(run_step, grad_carry, inputs, reverse=not reverse)
    flat = (x.reshape(-1, x.shape[-1]).astype(weight.dtype) for x in (grad_inputs[0], previous[0]))
    return cpu_transposed_matmul(*flat), grad_carry, grad_inputs


_cpu_recurrence = jax.custom_vjp(lambda *args: _cpu_forward(*args)[0], nondiff_argnums=(0, 1))
_cpu_recurrence.defvjp(_cpu_forward, _cpu_backward)
