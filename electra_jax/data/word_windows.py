"""Encoding of word lists for tagging. A long text becomes overlapping windows."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
from tokenizers import Encoding

from electra_jax.data.encoding import Texts, read_template, split_into_blocks
from electra_jax.data.packing import TokenSequences
from electra_jax.data.tokenizer import Vocabulary


@dataclass(frozen=True)
class WordWindows(TokenSequences):
    word_ids: np.ndarray
    """For each token, the index among all texts' words of the word that it tags, or -1."""
    word_counts: np.ndarray
    """For each text."""


class WordEncoder:
    """Each word is tagged once, at its first token, in the window that gives it most context."""

    def __init__(self, vocabulary: Vocabulary, max_length: int) -> None:
        self._tokenizer, self._unknown_id = vocabulary.tokenizer, vocabulary.get_special_id("unk")
        template = read_template(self._tokenizer, 1)
        text_position = [text_index for text_index, _, _ in template].index(0)
        self._prefix = [token_id for _, token_id, _ in template[:text_position]]
        self._suffix = [token_id for _, token_id, _ in template[text_position + 1 :]]
        self._capacity = max_length - len(template) + 1

    def __call__(self, texts: Texts) -> WordWindows:
        input_ids, word_ids, word_offset = [], [], 0
        for block in split_into_blocks(texts):
            # Joined, so that the ids equal those of transformers' pipeline for the same text.
            joined = list(map(" ".join, block))
            encodings = self._tokenizer.encode_batch(joined, add_special_tokens=False)
            for words, encoding in zip(block, encodings, strict=True):
                pieces = self._group_by_word(words, encoding)
                for window, tagged in plan_windows(list(map(len, pieces)), self._capacity):
                    ids, indices = [*self._prefix], [-1] * len(self._prefix)
                    for index in window:
                        ids += pieces[index]
                        indices += [word_offset + index if index in tagged else -1]
                        indices += [-1] * (len(pieces[index]) - 1)
                    input_ids.append(ids + self._suffix)
                    word_ids.append(indices + [-1] * len(self._suffix))
                word_offset += len(words)
        return WordWindows(
            **vars(TokenSequences.from_lists(input_ids)),
            word_ids=np.fromiter(chain.from_iterable(word_ids), np.int64),
            word_counts=np.array(list(map(len, texts))),
        )

    def _group_by_word(self, words: tuple[str, ...], encoding: Encoding) -> list[list[int]]:
        """A word that the normalizer erases, such as a soft hyphen, gets the unknown token."""
        # A token that starts on a separating space belongs to the next word.
        word_ends = [end - 1 for end in accumulate(len(word) + 1 for word in words)]
        pieces: list[list[int]] = [[] for _ in words]
        for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            index = bisect_right(word_ends, max(start, end - 1))
            pieces[min(index, len(words) - 1)].append(token_id)
        return [ids[: self._capacity // 2] or [self._unknown_id] for ids in pieces]


def plan_windows(lengths: list[int], capacity: int) -> list[tuple[range, range]]:
    """Return each window's word indices, and those of them that it tags.

    A window has at most `capacity` tokens, and each of `lengths` is at most half of that. Up to a
    quarter of a window on each side is only context.
    """
    bounds, word_count = [0, *accumulate(lengths)], len(lengths)
    windows, first = [], 0
    while first < word_count:
        start = min(first, bisect_right(bounds, bounds[first] - capacity // 4 - 1))
        stop = bisect_right(bounds, bounds[start] + capacity) - 1
        last = (
            stop if stop == word_count else bisect_right(bounds, bounds[stop] - capacity // 4) - 1
        )
        last = max(last, first + 1)
        windows.append((range(start, stop), range(first, last)))
        first = last
    return windows
