"""Lexical overlap metrics, which the hard negatives are matched on and the audit trains on."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from electra_jax.corpus.words import (
    HASH_MULTIPLIER,
    build_count_matrix,
    hash_bigrams,
    hash_strings,
    split_words,
)

HASH_BITS = 18
MAX_FITTED_TEXTS = 10_000
MAX_TEXT_LENGTH = 2000
MIN_LONG_WORD_LENGTH = 6
TF_IDF_TERMS = ("words", "names", "bigrams", "3-grams", "5-grams")


@dataclass(frozen=True)
class LexicalFeatures:
    """A sparse matrix for each overlap metric, which is the dot product of two texts' rows."""

    matrices: dict[str, sparse.csr_array]
    distinct_word_counts: np.ndarray
    lengths: np.ndarray

    def take_rows(self, rows: np.ndarray) -> "LexicalFeatures":
        matrices = {name: matrix[rows] for name, matrix in self.matrices.items()}
        return LexicalFeatures(matrices, self.distinct_word_counts[rows], self.lengths[rows])


class LexicalVectorizer:
    """A hashing vectorizer with inverse document frequencies fitted on `sample`."""

    def __init__(self, sample: Sequence[str]) -> None:
        sample = sample[:: (len(sample) - 1) // MAX_FITTED_TEXTS + 1]
        counts = _count_terms(sample)
        self._idf = {}
        for name in TF_IDF_TERMS:
            frequency = np.bincount(counts[name].indices, minlength=1 << HASH_BITS)
            self._idf[name] = (1 + np.log((1 + len(sample)) / (1 + frequency))).astype(np.float32)

    def extract_features(self, texts: Sequence[str]) -> LexicalFeatures:
        counts, matrices = _count_terms(texts), {}
        for name in TF_IDF_TERMS:
            tf_idf = (1 + np.log(counts[name].data)) * self._idf[name][counts[name].indices]
            matrices[f"cosine of {name}"] = normalize(_fill_data(counts[name], tf_idf), copy=False)
        words, rarity = counts["words"], self._idf["words"] / self._idf["words"].max()
        matrices |= {
            "cosine of word counts": normalize(words),
            "cosine of punctuation": normalize(_fill_data(counts["punctuation"], 1)),
            "shared words": _fill_data(words, 1),
            "shared rare words": _fill_data(words, rarity[words.indices] ** 3),
        }
        for name in "names", "long words", "numbers":
            matrices[f"shared {name}"] = _fill_data(counts[name], 1)
        return LexicalFeatures(matrices, np.diff(words.indptr), np.array([*map(len, texts)]))


def compute_paired_overlap(left: LexicalFeatures, right: LexicalFeatures) -> dict[str, np.ndarray]:
    """Compute each metric between row `i` of `left` and row `i` of `right`."""
    metrics = {name: (m * right.matrices[name]).sum(axis=1) for name, m in left.matrices.items()}
    return _add_jaccard(metrics, left.distinct_word_counts + right.distinct_word_counts)


def compute_all_pairs_overlap(features: LexicalFeatures) -> dict[str, np.ndarray]:
    """Compute each metric between every row in the first and in the second half of `features`."""
    metrics = {name: _multiply_halves(matrix) for name, matrix in features.matrices.items()}
    return _add_jaccard(metrics, np.add.outer(*np.split(features.distinct_word_counts, 2)))


def _add_jaccard(metrics: dict[str, np.ndarray], size_sums: np.ndarray) -> dict[str, np.ndarray]:
    shared = metrics["shared words"]
    return metrics | {"Jaccard of words": shared / np.maximum(size_sums.astype("f") - shared, 1)}


def _multiply_halves(matrix: sparse.csr_array) -> np.ndarray:
    """Return `matrix[:half] @ matrix[half:].T`, with a dense product for the frequent columns."""
    frequency, half = np.bincount(matrix.indices, minlength=matrix.shape[1]), matrix.shape[0] // 2
    columns = np.flatnonzero(frequency > 1)
    is_frequent = frequency[columns] > matrix.shape[0] / 25
    dense, rare = matrix[:, columns[is_frequent]].toarray(), matrix[:, columns[~is_frequent]]
    return dense[:half] @ dense[half:].T + (rare[:half] @ rare[half:].T).toarray()


def _fill_data(matrix: sparse.csr_array, values: np.ndarray | int) -> sparse.csr_array:
    data = np.broadcast_to(values, matrix.data.shape).astype(np.float32)
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _count_terms(texts: Sequence[str]) -> dict[str, sparse.csr_array]:
    texts = [text[:MAX_TEXT_LENGTH] for text in texts]
    words = split_words(texts, lowercase=False)
    hashes = hash_strings([word.lower() for word in words.vocabulary])[words.ids]
    counts = {
        "words": _count_hashes(hashes, words.offsets),
        "bigrams": _count_hashes(hash_bigrams(hashes, words.offsets), words.offsets),
    }
    for name, flags in {
        "names": [word[0].isupper() for word in words.vocabulary],
        "numbers": [word[0].isdigit() for word in words.vocabulary],
        "long words": [len(word) >= MIN_LONG_WORD_LENGTH for word in words.vocabulary],
    }.items():
        counts[name] = _count_hashes(hashes, words.offsets, np.array(flags, bool)[words.ids])

    padded = [f" {text.lower()} " for text in texts]
    code_points = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), np.uint32)
    offsets = np.cumsum([0, *map(len, padded)])
    remaining_lengths = np.repeat(offsets[1:], np.diff(offsets)) - np.arange(len(code_points))
    is_punctuation = np.zeros(code_points.max(initial=0) + 1, bool)
    for code_point in np.flatnonzero(np.bincount(code_points)):
        is_punctuation[code_point] = unicodedata.category(chr(code_point))[0] in "PS"
    hashes = code_points.astype(np.uint64)
    counts["punctuation"] = _count_hashes(hashes, offsets, is_punctuation[code_points])
    for size in range(2, 6):
        hashes = hashes * HASH_MULTIPLIER + np.roll(code_points, 1 - size)
        if f"{size}-grams" in TF_IDF_TERMS:
            counts[f"{size}-grams"] = _count_hashes(hashes, offsets, remaining_lengths >= size)
    return counts


def _count_hashes(
    hashes: np.ndarray, offsets: np.ndarray, mask: np.ndarray | None = None
) -> sparse.csr_array:
    if mask is not None:
        indices = np.flatnonzero(mask)
        hashes, offsets = hashes[indices], np.searchsorted(indices, offsets)
    columns = (hashes * HASH_MULTIPLIER >> 64 - HASH_BITS).astype(np.int64)
    return build_count_matrix(columns, offsets, 1 << HASH_BITS)
