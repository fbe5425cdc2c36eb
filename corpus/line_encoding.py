"""Tokenization with a per-word cache. The ids equal those of the tokenizer on complete lines."""

import re
from array import array
from collections.abc import Sequence
from itertools import chain

import numpy as np
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from electra_jax.corpus.subwords import WORD_START, has_default_pipeline

MAX_CACHED_CHARACTERS = 2_000_000


class LineEncoder:
    """Encodes batches of lines. Thread-safe."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._can_split = tokenizer, _encodes_words_independently(tokenizer)
        added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
        # These strings change how the adjacent words are encoded.
        self._contextual_pattern = re.compile("|".join(map(re.escape, [WORD_START, *added])))
        self._cache: dict[str, bytes] = {}
        self._cached_characters = 0

    def __call__(self, lines: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated ids of `lines`, without special tokens, and each line's count."""
        if self._cached_characters > MAX_CACHED_CHARACTERS:
            self._cache, self._cached_characters = {}, 0
        cache, line_keys = self._cache, [self._split_line(line) for line in lines]
        misses = list(set(chain.from_iterable(line_keys)).difference(cache))
        encodings = self._tokenizer.encode_batch_fast(misses, add_special_tokens=False)
        cache.update(zip(misses, [array("I", e.ids).tobytes() for e in encodings], strict=True))
        self._cached_characters += sum(map(len, misses))
        encoded = [b"".join(map(cache.__getitem__, keys)) for keys in line_keys]
        ids = np.frombuffer(b"".join(encoded), np.uintc)
        return ids, np.fromiter(map(len, encoded), np.int64, len(encoded)) // ids.itemsize

    def _split_line(self, line: str) -> list[str]:
        if self._can_split and not self._contextual_pattern.search(line):
            words = line.split()
            if " ".join(words) == line:
                return words
        return [line]


def _encodes_words_independently(tokenizer: Tokenizer) -> bool:
    """Accept `train_tokenizer`'s and BERT's. RoBERTa's encodes a line's first word differently."""
    if any(token.normalized for token in tokenizer.get_added_tokens_decoder().values()):
        return False
    return has_default_pipeline(tokenizer) or (
        isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
    )
