"""Cross-entropy over a vocabulary in chunks of tokens, which bounds the memory of the logits."""

import math

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float, Int

from electra_jax.ops.matmul import compute_vocabulary_logits, cpu_transposed_matmul, matmul
from electra_jax.ops.platform import is_cpu_target

CPU_CHUNK_SIZE, ACCELERATOR_CHUNK_SIZE = 256, 4096


def reference_cross_entropy(
    x: Float[Array, "tokens size"],
    embeddings: Float[Array, "vocab size"],
    bias: Float[Array, " vocab"],
    targets: Int[Array, " tokens"],
) -> Float[Array, " tokens"]:
    logits = compute_vocabulary_logits(x, embeddings, bias)
    return optax.softmax_cross_entropy_with_integer_labels(logits, targets)


def compute_token_losses(x: Array, embeddings: Array, bias: Array, targets: Array) -> Array:
    """Compute `reference_cross_entropy` one chunk at a time."""

    @jax.checkpoint
    def compute_chunk(chunk: tuple[Array, ...]) -> Array:
        if is_cpu_target():
            return _cpu_softmax(chunk[0], embeddings, bias, chunk[1])[0]
        return reference_cross_entropy(chunk[0], embeddings, bias, chunk[1])

    return jax.lax.map(compute_chunk, _split_into_chunks(x, targets)).ravel()[: len(x)]


def sum_token_losses(
    x: Array, embeddings: Array, bias: Array, targets: Array, mask: Array
) -> Array:
    """Sum `compute_token_losses` where `mask` is true."""
    return (_cpu_sum if is_cpu_target() else _sum_losses)(x, embeddings, bias, targets, mask)


def _sum_losses(x: Array, embeddings: Array, bias: Array, targets: Array, mask: Array) -> Array:
    return compute_token_losses(x, embeddings, bias, targets).sum(where=mask)


def _split_into_chunks(*arrays: Array) -> tuple[Array, ...]:
    size = len(arrays[0])
    count = math.ceil(size / (CPU_CHUNK_SIZE if is_cpu_target() else ACCELERATOR_CHUNK_SIZE))
    padded = (jnp.pad(a, [(0, -size % count)] + [(0, 0)] * (a.ndim - 1)) for a in arrays)
    return tuple(a.reshape(count, -1, *a.shape[1:]) for a in padded)


def _cpu_softmax(x: Array, embeddings: Array, bias: Array, targets: Array) -> tuple[Array, ...]:
    """Return the losses, the unnormalized probabilities and their row sums."""
    logits = compute_vocabulary_logits(x, embeddings, bias)
    max_logits = logits.max(-1)
    unnormalized = jnp.exp(logits - max_logits[:, None])
    sums = unnormalized.sum(-1)
    target_logits = (x * embeddings[targets].astype(x.dtype)).sum(-1, jnp.float32) + bias[targets]
    return jnp.log(sums) + max_logits - target_logits, unnormalized.astype(x.dtype), sums


def _cpu_sum_forward(
    x: Array, embeddings: Array, bias: Array, targets: Array, mask: Array
) -> tuple:
    """The output is a scalar, so each chunk's gradients are computed while its logits exist."""

    def add_chunk(totals: tuple, chunk: tuple) -> tuple[tuple, Array]:
        x, targets, mask = chunk
        losses, unnormalized, sums = _cpu_softmax(x, embeddings, bias, targets)
        scale = (mask / sums)[:, None]
        # Scaling the narrow operand of each matmul saves a traversal of the logits.
        grad_x = matmul(unnormalized, embeddings.astype(x.dtype)) * scale
        grad_x -= embeddings[targets] * mask[:, None]
        scaled = jnp.concatenate([x * scale, scale], axis=1).astype(x.dtype)
        terms = losses.sum(where=mask), cpu_transposed_matmul(scaled, unnormalized)
        return jax.tree.map(jnp.add, totals, terms), grad_x

    zeros = jnp.zeros(()), jnp.zeros((x.shape[1] + 1, len(embeddings)))
    (loss, expected), grad_x = jax.lax.scan(add_chunk, zeros, _split_into_chunks(x, targets, mask))
    grad_embeddings = expected[:-1].T.at[targets].add(-(x * mask[:, None]).astype(embeddings.dtype))
    grad_bias = expected[-1].at[targets].add(-mask.astype(bias.dtype))
    grad_x = grad_x.reshape(-1, x.shape[1])[: len(x)].astype(x.dtype)
    return loss, (grad_x, grad_embeddings, grad_bias)


def _cpu_sum_backward(grads: tuple, grad_loss: Array) -> tuple:
    return *((grad * grad_loss).astype(grad.dtype) for grad in grads), None, None


_cpu_sum = jax.custom_vjp(_sum_losses)
_cpu_sum.defvjp(_cpu_sum_forward, _cpu_sum_backward)
