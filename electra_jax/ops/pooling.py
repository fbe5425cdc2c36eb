"""Pooling of each packed example's token states into one vector."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from electra_jax.ops.matmul import matmul

# Large enough that the [CLS] state barely contributes, and small enough for float16.
MEAN_GAIN = 256.0


def pool_sum(
    x: Float[Array, "rows length size"], segment_ids: Int[Array, "rows length"], slot_count: int
) -> tuple[Float[Array, "rows slots size"], Float[Array, "rows slots 1"]]:
    """Return each example's sum, and its token count, which is at least 1."""
    membership = (segment_ids[:, None] == jnp.arange(1, slot_count + 1)[:, None]).astype(x.dtype)
    return matmul(membership, x), jnp.maximum(membership.sum(-1, keepdims=True), 1)


def pool_max(
    x: Float[Array, "rows length size"], segment_ids: Int[Array, "rows length"], slot_count: int
) -> Float[Array, "rows slots size"]:
    return jax.vmap(lambda row, ids: jax.ops.segment_max(row, ids, slot_count + 1)[1:])(
        x, segment_ids
    )


def pool_normalized_mean(
    x: Float[Array, "rows length size"],
    segment_ids: Int[Array, "rows length"],
    first: Float[Array, "rows slots size"],
    epsilon: float,
) -> Float[Array, "rows slots size"]:
    """Return the layer-normalized mean, in the form that a post-norm layer can compute.

    transformers' classifiers read only [CLS], so an exported model pools with one more layer. Its
    residual connection adds `first`, the [CLS] state.
    """
    sums, counts = pool_sum(x, segment_ids, first.shape[1])
    pooled = first + MEAN_GAIN * sums / counts
    for _ in range(2):
        pooled -= pooled.mean(-1, keepdims=True)
        pooled *= jax.lax.rsqrt(jnp.square(pooled).mean(-1, keepdims=True) + epsilon)
    return pooled
