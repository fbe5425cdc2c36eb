"""Estimate the duplicate fraction of a stream in one pass and bounded memory.

Of n copies, all but the last have a later copy. So it is enough to keep a uniform sample, and to
flag a sampled text when a later copy of it is read.
"""

import numpy as np

from electra_jax.corpus.duplicates import DuplicateIndex, compute_signatures, group_signatures
from electra_jax.corpus.words import hash_strings, split_words

PREFIX_LENGTH = 1500


class DuplicateSample:
    """A reservoir sample of texts, as columns of equal length.

    `detect_near` also flags near-duplicates, and stores each text's prefix and length.
    """

    def __init__(self, size: int, seed: int, detect_near: bool = False) -> None:
        self._size, self._rng, self._detect_near = size, np.random.default_rng(seed), detect_near
        self.columns: dict[str, np.ndarray] = {}

    def add_texts(self, texts: list[str]) -> None:
        sample, hashes = self.columns, hash_strings(texts)
        batch = {"hash": hashes, "is_duplicate": _has_later_copy(hashes)}
        if self._detect_near:
            batch["signature"] = compute_signatures(split_words(texts))
            batch["is_near_duplicate"] = _has_later_copy(group_signatures(batch["signature"]))
            batch["prefix"] = np.array([text[:PREFIX_LENGTH] for text in texts], object)
            batch["length"] = np.array([len(text) for text in texts])
        batch["priority"] = self._rng.random(len(texts))
        if sample:
            sample["is_duplicate"] |= np.isin(sample["hash"], hashes)
            if self._detect_near:
                is_near = DuplicateIndex(batch["signature"]).match_signatures(sample["signature"])
                sample["is_near_duplicate"] |= is_near | sample["is_duplicate"]
            batch = {name: np.concatenate([sample[name], batch[name]]) for name in batch}
        selected = np.argsort(batch["priority"])[: self._size]
        self.columns = {name: column[selected] for name, column in batch.items()}


def _has_later_copy(keys: np.ndarray) -> np.ndarray:
    mask = np.ones(len(keys), bool)
    mask[::-1][np.unique(keys[::-1], return_index=True)[1]] = False
    return mask
