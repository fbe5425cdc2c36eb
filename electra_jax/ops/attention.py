"""Multi-head attention within each packed example."""

import math
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, UInt32

from electra_jax.ops.dropout import apply_pairwise_dropout, generate_odd_multipliers
from electra_jax.ops.matmul import cpu_transposed_matmul, get_precision, matmul
from electra_jax.ops.platform import is_cpu_target

AttentionKernel = Literal["xla", "cudnn", "splash", "splash-interpreted"]
SPLASH_BLOCK_SIZE = 128
MASKED_SCORE = -1e9
KeyPair = tuple[Array, Array] | None


def compute_attention(
    query: Float[Array, "rows queries heads size"],
    key: Float[Array, "rows length heads size"],
    value: Float[Array, "rows length heads size"],
    segment_ids: tuple[Int[Array, "rows queries"], Int[Array, "rows length"]],
    dropout_keys: tuple[UInt32[Array, "rows queries"], UInt32[Array, "rows length"]] | None,
    rate: float,
    kernel: AttentionKernel,
) -> Float[Array, "rows queries heads size"]:
    """Use `kernel` if it supports the inputs, and otherwise XLA.

    Padding attends to padding, so that no row of scores is entirely masked.
    """
    _, length, head_count, head_size = key.shape
    dropout_keys = dropout_keys if rate else None
    # Neither fused kernel multiplies in full f32 precision.
    is_fusable = query.dtype == jnp.bfloat16 or kernel == "splash-interpreted"
    is_fusable = is_fusable and query.shape == key.shape and dropout_keys is None
    mask = segment_ids[0][:, None, :, None] == segment_ids[1][:, None, None, :]
    has_cudnn_shape = head_size % 8 == 0 and head_size <= 128 and length % 2 == 0
    if is_fusable and kernel == "cudnn" and has_cudnn_shape:
        return jax.nn.dot_product_attention(query, key, value, mask=mask, implementation="cudnn")

    query, key, value = (x.swapaxes(1, 2) for x in (query / math.sqrt(head_size), key, value))
    if is_fusable and kernel.startswith("splash") and length % SPLASH_BLOCK_SIZE == 0:
        return _run_splash(query, key, value, segment_ids[0], kernel != "splash").swapaxes(1, 2)
    if dropout_keys is not None:
        rows = (
            dropout_keys[0][:, None, :, None] * generate_odd_multipliers(head_count)[:, None, None]
        )
        columns = dropout_keys[1][:, None, None, :]
        # Without the rotation, the mask would be symmetric.
        dropout_keys = rows, columns << 16 | columns >> 16
    implementation = _cpu_attention if is_cpu_target() else reference_attention
    bias = jnp.where(mask, 0, MASKED_SCORE)
    return implementation(query, key, value, bias, dropout_keys, rate).swapaxes(1, 2)


def reference_attention(
    query: Array, key: Array, value: Array, bias: Array, dropout_keys: KeyPair, rate: float
) -> Float[Array, "rows heads queries size"]:
    probabilities = jax.nn.softmax(_compute_scores(query, key) + bias)
    if dropout_keys is not None:
        probabilities = apply_pairwise_dropout(probabilities, *dropout_keys, rate)
    return matmul(probabilities.astype(value.dtype), value)


def _compute_scores(a: Array, b: Array) -> Float[Array, "rows heads queries length"]:
    return jnp.einsum(
        "rhqd,rhkd->rhqk", a, b, precision=get_precision(a), preferred_element_type=jnp.float32
    )


def _run_splash(query: Array, key: Array, value: Array, ids: Array, interpret: bool) -> Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    _, head_count, length, _ = query.shape
    mask = splash.MultiHeadMask([splash.FullMask((length, length))] * head_count)
    kernel = splash.make_splash_mha_single_device(mask, interpret=interpret)
    return jax.vmap(kernel)(query, key, value, splash.SegmentIds(ids, ids))


def _cpu_attention_forward(
    query: Array, key: Array, value: Array, bias: Array, dropout_keys: KeyPair, rate: float
) -> tuple[Array, tuple]:
    scores, dtype = _compute_scores(query, key) + bias, value.dtype
    unnormalized = jnp.exp(scores - scores.max(-1, keepdims=True))
    inverse_sums, dropped = 1 / unnormalized.sum(-1, keepdims=True), unnormalized
    if dropout_keys is not None:
        # Without the barrier, XLA derives both keys again for each score.
        row_keys, column_keys = jax.lax.optimization_barrier(dropout_keys)
        dropped = apply_pairwise_dropout(unnormalized, row_keys, column_keys, rate)
    dropped = dropped.astype(dtype)
    output = (matmul(dropped, value) * inverse_sums).astype(dtype)
    return output, (query, key, value, unnormalized.astype(dtype), dropped, inverse_sums, output)


def _cpu_attention_backward(_: float, residuals: tuple, grad_output: Array) -> tuple:
    """Traverse the [rows, heads, queries, length] scores once, where autodiff does five times."""
    query, key, value, unnormalized, dropped, inverse_sums, output = residuals
    grad_scaled = grad_output * inverse_sums
    expectation = (grad_scaled * output).sum(-1, keepdims=True)
    grad_scaled = grad_scaled.astype(value.dtype)
    grad_scores = dropped * _compute_scores(grad_scaled, value) - unnormalized * expectation
    grad_scores = grad_scores.astype(value.dtype)
    grad_key = cpu_transposed_matmul(grad_scores, query)
    grad_value = cpu_transposed_matmul(dropped, grad_scaled)
    return matmul(grad_scores, key), grad_key, grad_value, None, None


_cpu_attention = jax.custom_vjp(
    lambda *args: _cpu_attention_forward(*args)[0], nondiff_argnums=(5,)
)
_cpu_attention.defvjp(_cpu_attention_forward, _cpu_attention_backward)
