"""Cached per-word encoding, compared with the tokenizer on complete lines."""

import random

import numpy as np
import pytest
from tokenizers import Tokenizer
from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer

from electra_jax.corpus import line_encoding
from electra_jax.corpus.line_encoding import LineEncoder
from electra_jax.corpus.subwords import train_tokenizer

ORDINARY_STRINGS = [
    "ba",
    "Da",
    "ñ",
    "n",
    "\u0303",
    "ΟΣ",
    "İ",
    "中",
    "ก",
    ".",
    "[",
    "]",
    "mask",
    "🙂",
    *" " * 6,
]
EDGE_CASE_STRINGS = [
    "▁",
    "[MASK]",
    "[SEP]",
    "\t",
    "\n",
    "\xa0",
    "\u2000",
    "\u200b",
    "\x1c",
    "\x85",
    "\0",
]


def make_random_lines(seed):
    rng = random.Random(seed)
    alphabets = (ORDINARY_STRINGS + EDGE_CASE_STRINGS * (index % 2) for index in range(3000))
    return ["".join(rng.choices(alphabet, k=rng.randrange(12))) for alphabet in alphabets]


def build_tokenizer(tokenizer_type):
    if tokenizer_type in ("cased", "uncased", "extended"):
        tokenizer = train_tokenizer(make_random_lines(0), 1000, tokenizer_type != "cased")
        tokenizer.add_tokens(["da"] * (tokenizer_type == "extended"))
    else:
        tokenizer = (
            BertWordPieceTokenizer() if tokenizer_type == "bert" else ByteLevelBPETokenizer()
        )
        tokenizer.train_from_iterator(make_random_lines(0), 400, show_progress=False)
    return Tokenizer.from_str(tokenizer.to_str())


@pytest.mark.parametrize("tokenizer_type", ["cased", "uncased", "bert", "roberta", "extended"])
def test_line_encoder_matches_tokenizer(tokenizer_type, monkeypatch):
    monkeypatch.setattr(line_encoding, "MAX_CACHED_CHARACTERS", 3000)
    tokenizer, lines = build_tokenizer(tokenizer_type), make_random_lines(1)
    encoder = LineEncoder(tokenizer)
    for start in range(0, len(lines), 100):
        batch = lines[start : start + 100]
        ids, lengths = encoder(batch)
        actual = [line.tolist() for line in np.split(ids, np.cumsum(lengths)[:-1])]
        assert actual == [tokenizer.encode(line, add_special_tokens=False).ids for line in batch]
        assert sum(map(len, encoder._cache)) < 5000
    assert encoder._can_split == (tokenizer_type in ("cased", "uncased", "bert"))
