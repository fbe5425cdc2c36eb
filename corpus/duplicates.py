"""Near-duplicate detection with MinHash and locality-sensitive hashing.

Similarity is the Jaccard index of two texts' word bigrams, ignoring case and punctuation. Changing
one word in twenty gives about 0.8. All texts without words are duplicates of each other.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from rensa import RMinHash
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from electra_jax.corpus.words import HASH_MULTIPLIER, WordSequences, hash_bigrams, hash_strings

DEFAULT_THRESHOLD = 0.7
# With 21 bands of 3, a pair is a candidate with probability 93% at similarity 0.5, 99.98% at 0.7.
SIGNATURE_SIZE, BAND_SIZE = 64, 3
MAX_COMPARISONS_PER_BAND = 3  # For each text, which keeps the time linear.
TEXTS_PER_CALL = 250  # rensa returns Python integers; small calls keep them in the CPU cache.


def compute_signatures(words: WordSequences, use_bigrams: bool = True) -> np.ndarray:
    """Return each text's MinHash signature, over its bigrams if `use_bigrams`, else its words."""
    vocabulary_hashes = hash_strings(words.vocabulary)
    # The low 16 bits of each hash are enough, and halve the memory.
    signatures = np.empty((len(words), SIGNATURE_SIZE), np.uint16)
    for start in range(0, len(words), TEXTS_PER_CALL):
        offsets = words.offsets[start : start + TEXTS_PER_CALL + 1]
        first, last = offsets[[0, -1]].tolist()
        word_ids, offsets = words.ids[first:last], offsets - first
        hashes = vocabulary_hashes[word_ids]
        shingles = hash_bigrams(hashes, offsets) if use_bigrams else hashes
        digests = RMinHash.digest_matrix_from_flat_token_hashes(
            shingles, offsets.astype(np.uint64), SIGNATURE_SIZE, 0
        )
        values = np.fromiter(chain.from_iterable(digests.to_rows()), np.uint32)
        signatures[start : start + TEXTS_PER_CALL] = values.reshape(-1, SIGNATURE_SIZE)
    return signatures


def group_signatures(signatures: np.ndarray, threshold: float = DEFAULT_THRESHOLD) -> np.ndarray:
    """Label each of `signatures` with the lowest index in its component of near-duplicates."""
    groups = np.arange(len(signatures))
    for order, keys in _sort_bands(signatures):
        edges = []
        for distance in range(1, MAX_COMPARISONS_PER_BAND + 1):
            collisions = np.flatnonzero(keys[distance:] == keys[:-distance])
            left, right = order[collisions], order[collisions + distance]
            is_new = groups[left] != groups[right]
            left, right = left[is_new], right[is_new]
            is_similar = _compare_signatures(signatures[left], signatures[right], threshold)
            edges.append(np.stack([left, right])[:, is_similar])
        groups = merge_groups(groups, *np.concatenate(edges, axis=1))
    return groups


def merge_groups(groups: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Merge the `groups` of items `left[i]` and `right[i]`. A group's id is its lowest index."""
    if not len(left):
        return groups
    group_ids, nodes = np.unique(groups[np.concatenate([left, right])], return_inverse=True)
    graph = sparse.coo_array((np.ones(len(left)), np.split(nodes, 2)), shape=(len(group_ids),) * 2)
    components = connected_components(graph, directed=False)[1]
    new_ids = np.arange(len(groups))
    new_ids[group_ids] = group_ids[np.unique(components, return_index=True)[1]][components]
    return new_ids[groups]


class DuplicateIndex:
    """An immutable set of signatures that answers near-duplicate queries."""

    def __init__(self, signatures: np.ndarray, threshold: float = DEFAULT_THRESHOLD) -> None:
        self._signatures, self._threshold = signatures, threshold
        self._bands = list(_sort_bands(signatures))

    def match_signatures(self, queries: np.ndarray) -> np.ndarray:
        """Return a mask of the signatures in `queries` that have a near-duplicate in the index."""
        is_matched = np.zeros(len(queries), bool)
        bands = zip(self._bands, _sort_bands(queries), strict=True)
        for (order, keys), (query_order, query_keys) in bands:
            bucket_starts = np.searchsorted(keys, query_keys)
            for positions in (bucket_starts + step for step in range(MAX_COMPARISONS_PER_BAND)):
                pending = np.flatnonzero((positions < len(keys)) & ~is_matched[query_order])
                indices = positions[pending]
                collides = keys[indices] == query_keys[pending]
                indices, pending = indices[collides], pending[collides]
                candidates, rows = order[indices], query_order[pending]
                is_matched[rows] = _compare_signatures(
                    queries[rows], self._signatures[candidates], self._threshold
                )
        return is_matched


def _sort_bands(signatures: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each band, a stable order of `signatures` by 32-bit key, and the sorted keys."""
    for start in range(0, SIGNATURE_SIZE - BAND_SIZE + 1, BAND_SIZE):
        band = np.zeros((len(signatures), 4), np.uint16)
        band[:, :BAND_SIZE] = signatures[:, start : start + BAND_SIZE]
        keys = (band.view(np.uint64)[:, 0] * HASH_MULTIPLIER) >> 32
        # Sorting keys packed with their indices is several times faster than `argsort`.
        packed = np.sort(keys << 32 | np.arange(len(keys), dtype=np.uint64))
        yield packed.astype(np.uint32), (packed >> 32).astype(np.uint32)


def _compare_signatures(left: np.ndarray, right: np.ndarray, threshold: float) -> np.ndarray:
    return np.count_nonzero(left == right, axis=1) >= threshold * SIGNATURE_SIZE
