"""The parts of a transformer encoder that do not depend on its architecture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jaxtyping import Float, Int, UInt32

from electra_jax.data.packing import PackedInputs
from electra_jax.models.layers import Dense, gather_positions, gelu
from electra_jax.models.params import Params, glorot_uniform
from electra_jax.ops.attention import AttentionKernel, compute_attention
from electra_jax.ops.dropout import apply_dropout, derive_dropout_keys
from electra_jax.ops.matmul import linear
from electra_jax.settings.encoder import EncoderConfig

# The stored names of three projections of each layer.
ATTENTION_OUTPUT, MLP_INTERMEDIATE, MLP_OUTPUT = "mix", "expand", "contract"
Positions = Int[Array, "rows slots"] | None


@dataclass(frozen=True)
class ComputeConfig:
    """How to execute a model. No field changes the function that it computes."""

    dtype: Any = jnp.float32
    attention_kernel: AttentionKernel = "xla"
    remat: bool = False


class TokenStates(NamedTuple):
    hidden: Float[Array, "rows length hidden"]
    segment_ids: Int[Array, "rows length"]
    rng_keys: UInt32[Array, "rows length"] | None
    """None disables dropout."""


class EncoderModules(NamedTuple):
    """The constructors of an architecture's modules."""

    embeddings: Callable[[EncoderConfig], Callable[[PackedInputs[Array]], Array]]
    layer: Callable[[EncoderConfig, AttentionKernel], Callable[[TokenStates, Positions], Array]]
    sequence_head: Callable[[EncoderConfig, int, float], Callable[[Array, Array | None], Array]]
    """Takes the config, the number of outputs and the dropout rate."""
    build_mean_pooling_layer: Callable[[EncoderConfig], Params] | None = None
    """Returns the parameters of one more layer, whose [CLS] output is `pool_normalized_mean`."""


class SelfAttention(nnx.Module):
    stored_names: ClassVar = {"output": ATTENTION_OUTPUT}

    def __init__(self, config: EncoderConfig, kernel: AttentionKernel) -> None:
        size = config.hidden_size
        self.query, self.key, self.value, self.output = (Dense(size, size) for _ in range(4))
        self.config, self.kernel = config, kernel

    def __call__(self, tokens: TokenStates, positions: Positions) -> tuple[TokenStates, Array]:
        """Return the query tokens, which are those at `positions` if given, and their outputs."""

        def split_heads(x: Array) -> Array:
            return x.reshape(*x.shape[:2], self.config.num_attention_heads, -1)

        # The key's bias shifts all of a query's scores equally, so softmax cancels it.
        key = split_heads(linear(tokens.hidden, self.key.weight[...]))
        value, queries = split_heads(self.value(tokens.hidden)), tokens
        if positions is not None:
            queries = jax.tree.map(lambda x: gather_positions(x, positions), tokens)
        query_keys, rng_keys = derive_dropout_keys(queries.rng_keys, "attention"), tokens.rng_keys
        context = compute_attention(
            split_heads(self.query(queries.hidden)),
            key,
            value,
            (queries.segment_ids, tokens.segment_ids),
            None if query_keys is None or rng_keys is None else (query_keys, rng_keys),
            self.config.attention_probs_dropout_prob,
            self.kernel,
        )
        return queries, self.output(context.reshape(queries.hidden.shape))


class Mlp(nnx.Module):
    stored_names: ClassVar = {"intermediate": MLP_INTERMEDIATE, "output": MLP_OUTPUT}

    def __init__(self, config: EncoderConfig) -> None:
        self.intermediate = Dense(config.hidden_size, config.intermediate_size)
        self.output = Dense(config.intermediate_size, config.hidden_size)

    def __call__(self, x: Float[Array, "*batch hidden"]) -> Float[Array, "*batch hidden"]:
        return self.output(gelu(self.intermediate(x)))


class Encoder(nnx.Module):
    """The layer stack. It excludes the embeddings, which ELECTRA's two encoders have in common."""

    def __init__(self, modules: EncoderModules, config: EncoderConfig, compute: ComputeConfig):
        sizes = config.embedding_size, config.hidden_size
        self.projection = Dense(*sizes, glorot_uniform) if sizes[0] != sizes[1] else None
        build_layer = partial(modules.layer, config, compute.attention_kernel)
        self.layers = nnx.List([build_layer() for _ in range(config.num_hidden_layers)])
        self.config, self.compute = config, compute

    def __call__(
        self, embedded: TokenStates, positions: Positions = None
    ) -> Float[Array, "rows length_or_slots hidden"]:
        """With `positions`, the last layer computes only the outputs at those positions."""
        x, segment_ids, rng_keys = embedded
        dropout_keys = derive_dropout_keys(rng_keys, "embeddings")
        x = apply_dropout(
            x.astype(self.compute.dtype), dropout_keys, self.config.hidden_dropout_prob
        )
        x = x if self.projection is None else self.projection(x)
        for depth, layer in enumerate(self.layers, 1):
            graph, state = nnx.split(layer)
            run_layer: Callable = partial(_run_layer, graph)
            run_layer = jax.checkpoint(run_layer) if self.compute.remat else run_layer
            tokens = TokenStates(x, segment_ids, derive_dropout_keys(rng_keys, f"layer {depth}"))
            with jax.named_scope(f"layer_{depth}"):
                x = run_layer(state, tokens, positions if depth == len(self.layers) else None)
        return x


# Under jit, layers of one shape are traced and differentiated once rather than once each.
@partial(jax.jit, static_argnums=0)
def _run_layer(
    graph: nnx.GraphDef, state: nnx.State, tokens: TokenStates, positions: Positions
) -> Array:
    return nnx.merge(graph, state)(tokens, positions)
