"""Categorical sampling over a vocabulary."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

BLOCK_SIZE = 128


def sample_categorical(
    unnormalized_probabilities: Float[Array, "tokens vocab"], noise: Float[Array, "tokens 2"]
) -> Int[Array, " tokens"]:
    """Sample a block and then an index in it, which needs two uniform numbers for each token."""
    token_count, vocab_size = unnormalized_probabilities.shape
    padded = jnp.pad(unnormalized_probabilities, [(0, 0), (0, -vocab_size % BLOCK_SIZE)])
    blocks = padded.reshape(token_count, -1, BLOCK_SIZE)
    block = _invert_cdf(blocks.sum(-1), noise[:, 0])
    return block * BLOCK_SIZE + _invert_cdf(blocks[jnp.arange(token_count), block], noise[:, 1])


def _invert_cdf(weights: Array, noise: Array) -> Array:
    # Zero weights are excluded, so that rounding in the cumulative sum cannot select one.
    cumulative = jnp.where(weights > 0, jnp.cumsum(weights, axis=1), -1)
    return jnp.argmax(cumulative >= noise[:, None] * cumulative.max(1, keepdims=True), axis=1)
