"""Counter-based random numbers.

Each token has a key derived from the seed, the step, its example and its position. Masking,
sampling and dropout hash that key, so they do not depend on packing or sharding.
"""

import jax
import numpy as np


def fold_in[Keys: (np.ndarray, jax.Array)](keys: Keys, value: int | np.ndarray) -> Keys:
    """Derive uint32 keys that are independent of `keys` and of those for any other `value`."""
    salt = _hash_bits(np.array(value, ndmin=1).astype(np.uint32) + np.uint32(0x9E3779B9))
    return _hash_bits(keys + salt)


def derive_step_key(seed: int, step: int) -> np.ndarray:
    return np.random.SeedSequence([seed, step]).generate_state(1)


def to_uniform(keys: np.ndarray) -> np.ndarray:
    """Map uint32 `keys` to float32 values in (0, 1)."""
    return ((keys >> 9).astype(np.float32) + 0.5) / 2**23


def _hash_bits[Keys: (np.ndarray, jax.Array)](bits: Keys) -> Keys:
    # The finalizer of MurmurHash3.
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
