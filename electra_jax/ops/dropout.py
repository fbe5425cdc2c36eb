"""Dropout whose masks are hashes of per-token keys, and so do not depend on packing."""

import zlib

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, UInt32

from electra_jax.data.rng_keys import fold_in


def derive_dropout_keys(keys: Array | None, site: str) -> Array | None:
    """Derive the keys of one dropout site. None, which disables dropout, stays None.

    `site` is hashed, so renaming it changes the masks of a resumed run.
    """
    if keys is None:
        return None
    return (keys | 1) * generate_odd_multipliers(1, zlib.crc32(site.encode()))[0]


def generate_odd_multipliers(count: int, seed: int = 0) -> np.ndarray:
    return fold_in(np.array([seed], np.uint32), np.arange(count)) | 1


def apply_dropout(
    x: Float[Array, "*batch size"], keys: UInt32[Array, "*batch"] | None, rate: float
) -> Float[Array, "*batch size"]:
    if keys is None or rate == 0:
        return x
    return apply_pairwise_dropout(x, keys[..., None], generate_odd_multipliers(x.shape[-1]), rate)


def apply_pairwise_dropout(
    x: Array, row_keys: Array, column_keys: Array | np.ndarray, rate: float
) -> Array:
    """Drop elements of `x` by a multiply-shift hash of `row_keys` and `column_keys`, broadcast.

    XLA recomputes the keys for each element, so `derive_dropout_keys` also only multiplies.
    """
    keep_mask = (row_keys | 1) * (column_keys | 1) >= np.uint32(rate * 2**32)
    return jnp.where(keep_mask, x * (1 / (1 - rate)), 0)
