"""The token classification head, and the neural classification heads of Kartika et al."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float

from electra_jax.data.example_batches import ExampleBatch
from electra_jax.models.layers import Dense, RecurrentLayer, gather_positions
from electra_jax.models.params import glorot_uniform
from electra_jax.ops.dropout import apply_dropout, derive_dropout_keys
from electra_jax.ops.recurrence import CellType

# Kartika et al. sections 3.3 and 4.3.
PAPER_DROPOUT, ANN_SIZES, RECURRENT_SIZE = 0.3, (512, 128), 128
# SpinalNet's reference code has four segments. Their size is our choice.
SPINAL_SEGMENT_COUNT, SPINAL_SIZE = 4, 128


class TokenHead(nnx.Module):
    """transformers' token classification head."""

    stored_names: ClassVar = {"output": "token_output"}

    def __init__(self, in_size: int, output_size: int, dropout_rate: float) -> None:
        self.output, self.dropout_rate = Dense(in_size, output_size), dropout_rate

    def __call__(self, x: Float[Array, "*batch hidden"], rng_keys: Array | None) -> Array:
        dropout_keys = derive_dropout_keys(rng_keys, "output")
        return self.output(apply_dropout(x, dropout_keys, self.dropout_rate))


class MlpHead(nnx.Module):
    def __init__(self, sizes: Sequence[int], dropout_rate: float) -> None:
        self.layers = nnx.List([Dense(*shape, glorot_uniform) for shape in pairwise(sizes)])
        self.dropout_rate = dropout_rate

    def __call__(self, x: Float[Array, "*batch features"], rng_keys: Array | None) -> Array:
        for depth, layer in enumerate(self.layers):
            dropout_keys = derive_dropout_keys(rng_keys, f"layer {depth}")
            x = layer(
                apply_dropout(jax.nn.relu(x) if depth else x, dropout_keys, self.dropout_rate)
            )
        return x


class SpinalNet(nnx.Module):
    """Each segment reads alternating halves of the input, and the previous segment's output."""

    def __init__(self, in_size: int, output_size: int, dropout_rate: float) -> None:
        in_sizes = [in_size // 2] + [in_size // 2 + SPINAL_SIZE] * (SPINAL_SEGMENT_COUNT - 1)
        self.segments = nnx.List([Dense(size, SPINAL_SIZE, glorot_uniform) for size in in_sizes])
        self.output = Dense(SPINAL_SEGMENT_COUNT * SPINAL_SIZE, output_size, glorot_uniform)
        self.dropout_rate = dropout_rate

    def __call__(self, x: Float[Array, "*batch features"], rng_keys: Array | None) -> Array:
        def concatenate_with_dropout(parts: list[Array], site: str) -> Array:
            dropout_keys = derive_dropout_keys(rng_keys, site)
            return apply_dropout(jnp.concatenate(parts, axis=-1), dropout_keys, self.dropout_rate)

        halves = jnp.split(x, 2, axis=-1)
        outputs: list[Array] = []
        for index, segment in enumerate(self.segments):
            x = concatenate_with_dropout([halves[index % 2], *outputs[-1:]], f"segment {index}")
            outputs.append(jax.nn.relu(segment(x)))
        return self.output(concatenate_with_dropout(outputs, "output"))


class RecurrentPooler(nnx.Module):
    """Pools each example to its final recurrent state, in one direction or in both."""

    def __init__(self, cell: CellType, in_size: int, bidirectional: bool) -> None:
        self.forward = RecurrentLayer(cell, in_size, RECURRENT_SIZE)
        self.backward = RecurrentLayer(cell, in_size, RECURRENT_SIZE) if bidirectional else None
        self.output_size = RECURRENT_SIZE * (1 + bidirectional)

    def __call__(
        self, x: Float[Array, "rows length hidden"], batch: ExampleBatch[Array]
    ) -> Float[Array, "rows slots features"]:
        segment_ids, states = batch.inputs.segment_ids, []
        for layer, reverse in (self.forward, False), (self.backward, True):
            if layer is not None:
                is_continued = segment_ids == jnp.roll(segment_ids, -1 if reverse else 1, axis=1)
                outputs = layer(x.swapaxes(0, 1), is_continued.T, reverse=reverse)[0].swapaxes(0, 1)
                states.append(gather_positions(outputs, batch.starts if reverse else batch.ends))
        return jnp.concatenate(states, axis=-1)
