"""Basic layers. Parameters have PyTorch's layout and stay f32."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Bool, Float, Int, Shaped

from electra_jax.models.params import (
    Initializer,
    declare_param,
    ones,
    truncated_normal,
    uniform,
    zeros,
)
from electra_jax.ops.dropout import apply_dropout
from electra_jax.ops.matmul import linear
from electra_jax.ops.recurrence import GATE_COUNTS, Carry, CellInputs, CellType, run_recurrence


class Dense(nnx.Module):
    def __init__(self, in_size: int, out_size: int, init: Initializer = truncated_normal) -> None:
        self.weight = declare_param(init, out_size, in_size)
        self.bias = declare_param(zeros, out_size)

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return linear(x, self.weight[...]) + self.bias[...].astype(x.dtype)


class Embedding(nnx.Module):
    def __init__(self, count: int, size: int, init: Initializer = truncated_normal) -> None:
        self.weight = declare_param(init, count, size)

    def __call__(self, ids: Int[Array, "*batch"]) -> Float[Array, "*batch size"]:
        return jnp.take(self.weight[...], ids, axis=0, mode="clip")


class LayerNorm(nnx.Module):
    def __init__(self, size: int, epsilon: float) -> None:
        self.weight, self.bias = declare_param(ones, size), declare_param(zeros, size)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*batch size"]) -> Float[Array, "*batch size"]:
        centered = x.astype(jnp.float32) - x.mean(-1, jnp.float32, keepdims=True)
        scale = jax.lax.rsqrt(jnp.square(centered).mean(-1, keepdims=True) + self.epsilon)
        return (centered * scale * self.weight[...] + self.bias[...]).astype(x.dtype)


class RecurrentLayer(nnx.Module):
    def __init__(self, cell: CellType, in_size: int, size: int) -> None:
        init, gate_size = uniform(1 / math.sqrt(size)), GATE_COUNTS[cell] * size
        self.weight_ih = declare_param(init, gate_size, in_size)
        self.weight_hh = declare_param(init, gate_size, size)
        self.bias_ih, self.bias_hh = declare_param(init, gate_size), declare_param(init, gate_size)
        self.cell, self.size = cell, size

    def __call__(
        self,
        x: Float[Array, "length rows inputs"],
        is_continued: Bool[Array, "length rows"],
        carry: Carry | None = None,
        *,
        reverse: bool = False,
        weight_dropout: tuple[Array | None, float] = (None, 0),
    ) -> tuple[Float[Array, "length rows size"], Carry]:
        """Return the outputs and the final carry, which is reset where `is_continued` is false.

        `weight_dropout` holds a key for each row of the hidden-to-hidden matrix, and a rate.
        """
        gates, candidate = linear(x, self.weight_ih[...], jnp.float32) + self.bias_ih[...], None
        if self.cell == "gru":
            candidate, gates = gates[..., 2 * self.size :], gates.at[..., 2 * self.size :].set(0)
        carry = carry or (jnp.zeros((x.shape[1], self.size)),) * (2 if self.cell == "lstm" else 1)
        weight = apply_dropout(self.weight_hh[...], *weight_dropout).astype(x.dtype)
        keep = is_continued[..., None].astype(jnp.float32)
        inputs = CellInputs(gates + self.bias_hh[...], candidate, keep)
        return run_recurrence(self.cell, reverse, weight, carry, inputs)


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` computes it through erfc, which is slower."""
    return 0.5 * x * (1 + jax.lax.erf(x / math.sqrt(2)))


def gather_positions(
    x: Shaped[Array, "rows length *rest"], positions: Int[Array, "rows slots"]
) -> Shaped[Array, "rows slots *rest"]:
    return jax.vmap(lambda row, indices: jnp.take(row, indices, axis=0, mode="clip"))(x, positions)
