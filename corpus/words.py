"""Word segmentation in any script, into flat arrays that need no Python object for each text."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from icu4py.breakers import WordBreaker
from rensa import RMinHash
from scipy import sparse

# Scripts written without spaces between words. ICU segments them with its dictionaries.
UNSPACED_SCRIPT_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
SEPARATOR_PATTERN = r"[^\pL\pM\pN ]+"
TEXTS_PER_CHUNK = 20_000
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2**64 / golden ratio.


@dataclass(frozen=True)
class WordSequences:
    """The words of text `i` are `vocabulary[w] for w in ids[offsets[i] : offsets[i + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray
    vocabulary: list[str]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def take_rows(self, indices: np.ndarray) -> Self:
        rows = pa.LargeListArray.from_arrays(self.offsets, self.ids).take(indices)
        return replace(self, ids=rows.values.to_numpy(), offsets=rows.offsets.to_numpy())

    def merge_rows(self, boundaries: np.ndarray) -> Self:
        """Concatenate texts `boundaries[i]` up to `boundaries[i + 1]` into text `i`."""
        return replace(self, offsets=self.offsets[boundaries])

    def count_words(self) -> sparse.csr_array:
        return build_count_matrix(self.ids, self.offsets, len(self.vocabulary))


def split_words(texts: Iterable[str], lowercase: bool = True) -> WordSequences:
    """Split `texts` into runs of letters, marks and digits, discarding punctuation."""
    ids, lengths = [np.zeros(0, np.int32)], [np.zeros(1, np.int64)]
    vocabularies = [pa.array([], pa.large_string())]
    for batch in batched(texts, TEXTS_PER_CHUNK):
        tokens = pc.utf8_split_whitespace(_insert_spaces(pa.array(batch, pa.large_string())))
        # The Unicode operations are slow, so they run once for each distinct token.
        encoded = tokens.values.dictionary_encode()
        distinct = pc.utf8_lower(encoded.dictionary) if lowercase else encoded.dictionary
        parts = pc.split_pattern(pc.replace_substring_regex(distinct, SEPARATOR_PATTERN, " "), " ")
        is_word = pc.binary_length(parts.values).to_numpy() > 0
        encoded_words = parts.values.filter(is_word).dictionary_encode()
        starts = np.append(0, np.cumsum(is_word))[parts.offsets.to_numpy()]
        words = pa.LargeListArray.from_arrays(starts, encoded_words.indices).take(encoded.indices)
        ids.append(words.values.to_numpy())
        vocabularies.append(encoded_words.dictionary)
        lengths.append(np.diff(words.offsets.to_numpy()[tokens.offsets.to_numpy()]))
    vocabulary = pa.concat_arrays(vocabularies).dictionary_encode()
    id_maps = np.split(vocabulary.indices.to_numpy(), np.cumsum([*map(len, vocabularies)])[:-1])
    for chunk_index, id_map in enumerate(id_maps):
        ids[chunk_index] = id_map[ids[chunk_index]]
    offsets = np.cumsum(np.concatenate(lengths))
    return WordSequences(np.concatenate(ids), offsets, vocabulary.dictionary.to_pylist())


def hash_strings(strings: list[str]) -> np.ndarray:
    """Return a 64-bit hash of each of `strings` that is stable across processes."""
    return np.array(RMinHash.hash_token_sets([strings])[0], np.uint64)


def hash_bigrams(word_hashes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Combine each of `word_hashes` with the next one, or with 0 at the end of a text."""
    next_hashes = np.roll(word_hashes, -1)
    next_hashes[offsets[1:][np.diff(offsets) > 0] - 1] = 0
    return word_hashes * HASH_MULTIPLIER + next_hashes


def build_count_matrix(columns: np.ndarray, offsets: np.ndarray, width: int) -> sparse.csr_array:
    """Count the column indices of each row `i`, `columns[offsets[i] : offsets[i + 1]]`."""
    rows = np.repeat(np.arange(len(offsets) - 1, dtype=np.int64), np.diff(offsets))
    cells, counts = np.unique(rows * width + columns, return_counts=True)
    indptr = np.searchsorted(cells, np.arange(len(offsets), dtype=np.int64) * width)
    arrays = counts.astype(np.float32), (cells % width).astype(np.int32), indptr.astype(np.int32)
    return sparse.csr_array(arrays, shape=(len(offsets) - 1, width))


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the `texts` that contain a match of the RE2 `pattern`."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _insert_spaces(texts: pa.Array) -> pa.Array:
    is_unspaced = match_pattern(texts, UNSPACED_SCRIPT_PATTERN)
    if not is_unspaced.any():
        return texts
    spaced = [" ".join(WordBreaker(text, "und")) for text in texts.filter(is_unspaced).to_pylist()]
    return pc.replace_with_mask(texts, pa.array(is_unspaced), pa.array(spaced, texts.type))
