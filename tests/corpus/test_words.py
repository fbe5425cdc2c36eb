import re

import pytest

from electra_jax.corpus import words as words_module
from electra_jax.corpus.words import split_words


def decode_words(words):
    return [
        [words.vocabulary[word] for word in words.ids[start:end]]
        for start, end in zip(words.offsets, words.offsets[1:], strict=False)
    ]


@pytest.mark.slow
def test_split_words_matches_regex_across_chunks(lee_stories, monkeypatch):
    monkeypatch.setattr(words_module, "TEXTS_PER_CHUNK", 7)
    texts = [*lee_stories[:30], "", " - ", " x"]
    assert decode_words(split_words(texts)) == [re.findall("[a-z0-9]+", t.lower()) for t in texts]


def test_split_words_keeps_marks_and_segments_unspaced_scripts():
    actual = decode_words(split_words(["हम नहीं जाएंगे।", "วันนี้ฝนตก", "我们不去学校。"]))
    assert actual == [["हम", "नहीं", "जाएंगे"], ["วัน", "นี้", "ฝน", "ตก"], ["我们", "不去", "学校"]]
