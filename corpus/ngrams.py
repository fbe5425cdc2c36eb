"""Hashes of word n-grams that ignore spacing, punctuation, case and diacritics.

A text is reduced to its letters and digits, and an n-gram is hashed as a range of those. In
scripts without spaces each letter is a token, so no segmenter's choices affect a match.
"""

import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import regex

from electra_jax.corpus.words import HASH_MULTIPLIER, UNSPACED_SCRIPT_PATTERN

IGNORED, PUNCTUATION, SPACE, LETTER, IDEOGRAPH, UNSPACED_LETTER = range(6)
# A later pattern overrides an earlier one. U+02B9 to U+02BF are apostrophes classed as letters.
CHARACTER_CLASSES = {
    SPACE: r"\s",
    LETTER: r"[\pL\pN]",
    UNSPACED_LETTER: rf"[[{UNSPACED_SCRIPT_PATTERN}\p{{scx=Hiragana}}]&&\pL]",
    IDEOGRAPH: r"[\p{Han}&&[\pL\pN]]",
    IGNORED: r"[\pM\p{Cf}\u0640]",
    PUNCTUATION: r"[\u02b9-\u02bf]",
}
# An n-gram is 8 words, 12 ideographs or 24 other letters of a script without spaces. The weights
# are indexed by the class of a token's first character.
NGRAM_WEIGHT = 48
TOKEN_WEIGHTS = np.array([0, 0, 0, 6, 4, 2])
INVERSE_MULTIPLIER = np.uint64(pow(int(HASH_MULTIPLIER), -1, 2**64))


@dataclass(frozen=True)
class Ngrams:
    """N-gram `i` covers letters `starts[i]` up to `ends[i]` of the concatenated texts."""

    hashes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    text_offsets: np.ndarray
    """The index of each text's first letter, followed by the letter count."""


def hash_ngrams(texts: Sequence[str]) -> Ngrams:
    """Hash the n-grams of the concatenation of `texts`, including those that span texts."""
    folded = [_fold_text(text) + " " for text in texts]
    code_points = _get_code_points("".join(folded))
    classes = _get_class_table()[code_points]
    indices = np.flatnonzero(classes >= LETTER)
    text_offsets = np.searchsorted(indices, np.cumsum([0, *map(len, folded)]))

    # A polynomial hash modulo 2**64, so that prefix sums give the hash of any range.
    powers = np.cumprod(np.full(len(indices), HASH_MULTIPLIER))
    inverse_powers = np.cumprod(np.full(len(indices), INVERSE_MULTIPLIER))
    prefix_sums = np.append(np.uint64(0), np.cumsum(code_points[indices] * powers))

    letter_classes = classes[indices]
    is_unspaced = letter_classes > LETTER
    ranges = []
    # Removing punctuation makes "pag-asa" either one word or two, so both readings are hashed.
    for is_separator in classes == SPACE, (classes == SPACE) | (classes == PUNCTUATION):
        is_start = is_unspaced | (np.diff(np.cumsum(is_separator)[indices], prepend=-1) > 0)
        is_start[1:] |= is_unspaced[:-1]
        ranges.append(_find_ngram_ranges(np.flatnonzero(is_start), letter_classes))
    starts, ends = np.concatenate(ranges, axis=1)
    hashes = (prefix_sums[ends] - prefix_sums[starts]) * inverse_powers[starts]
    return Ngrams(hashes, starts, ends, text_offsets)


class NgramIndex:
    """A fixed set of n-grams, in 8 bytes each."""

    def __init__(self, text_batches: Iterable[Sequence[str]]) -> None:
        parts = (np.unique(hash_ngrams(texts).hashes) for texts in text_batches)
        # The largest value is a sentinel, which keeps every search result in range.
        self._hashes = np.concatenate([*parts, np.array([2**64 - 1], np.uint64)])
        self._hashes.sort()

    def count_matched_letters(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return each text's count of letters inside an indexed n-gram, and its letter count."""
        ngrams = hash_ngrams(texts)
        order = np.argsort(ngrams.hashes)  # Sorted queries have better cache locality.
        hashes = ngrams.hashes[order]
        matched = order[self._hashes[np.searchsorted(self._hashes, hashes)] == hashes]
        size = ngrams.text_offsets[-1] + 1
        start_counts = np.bincount(ngrams.starts[matched], minlength=size)
        end_counts = np.bincount(ngrams.ends[matched], minlength=size)
        matched_before = np.append(0, np.cumsum(np.cumsum(start_counts - end_counts) > 0))
        return np.diff(matched_before[ngrams.text_offsets]), np.diff(ngrams.text_offsets)


def _find_ngram_ranges(token_starts: np.ndarray, letter_classes: np.ndarray) -> np.ndarray:
    token_classes = letter_classes[token_starts]
    weights = np.append(0, TOKEN_WEIGHTS[token_classes].cumsum())
    end_tokens = np.searchsorted(weights, weights[:-1] + NGRAM_WEIGHT)
    is_complete = end_tokens < len(weights)
    ends = np.append(token_starts, len(letter_classes))[end_tokens[is_complete]]
    return np.stack([token_starts[is_complete], ends])


def _fold_text(text: str) -> str:
    # Upper-casing the Turkish dotless i gives "I", which casefolds to "i".
    return unicodedata.normalize("NFKD", text).casefold().replace("ı", "i")


def _get_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


@cache
def _get_class_table() -> np.ndarray:
    characters = "".join(map(chr, range(sys.maxunicode + 1)))
    table = np.full(len(characters), PUNCTUATION, np.uint8)
    for character_class, pattern in CHARACTER_CLASSES.items():
        for match in regex.finditer(f"(?V1){pattern}+", characters):
            table[match.start() : match.end()] = character_class
    return table
