import unicodedata

import numpy as np
import pytest

from electra_jax.corpus import subwords
from tests.samples import generate_sentence


def test_sentencepiece_receives_bounded_word_list(monkeypatch):
    word_lists = []
    train = subwords._train_sentencepiece
    monkeypatch.setattr(subwords, "MAX_TRAINING_CHARACTERS", 500)
    monkeypatch.setattr(
        subwords,
        "_train_sentencepiece",
        lambda words, size: word_lists.append(words) or train(words, size),
    )
    subwords.train_tokenizer((f"bada {index:05}" for index in range(50_000)), 32, False)
    assert "bada" in word_lists[0] and len(word_lists[0]) == 101


def test_frequent_word_with_no_inflections_is_one_token():
    rng = np.random.default_rng(0)
    lines = [f"{generate_sentence(rng)} tetapi {generate_sentence(rng)}" for _ in range(500)]
    tokenizer = subwords.train_tokenizer(lines, 1000, False)
    assert tokenizer.encode("tetapi", add_special_tokens=False).tokens == ["▁tetapi"]


@pytest.mark.parametrize("vocab_size", [400, 1200])
def test_encoding_equals_sentencepiece_bpe(vocab_size, monkeypatch):
    rng = np.random.default_rng(vocab_size)
    lines = ["".join(rng.choice(list("aabiklnn "), 60)).strip() for _ in range(600)]
    models = []
    build_model = subwords._build_model
    monkeypatch.setattr(
        subwords, "_build_model", lambda model: models.append(model) or build_model(model)
    )
    actual = subwords.train_tokenizer(lines[:500], vocab_size, False)
    for line in lines[500:]:
        tokens = actual.encode(line, add_special_tokens=False).tokens
        assert tokens == models[0].encode(line, out_type=str)


@pytest.mark.parametrize(
    ("capitalized", "lower_case"),
    [
        ("İstanbul Işık KIRMIZI Îman", "istanbul ışık kırmızı îman"),
        ("Ini Ibu İzmir", "ini ibu izmir"),
        ("Οδός ΟΔΌΣ Σήμερα", "οδός οδός σήμερα"),
        ("Եվ Եւ Եվրոպա", "և և եվրոպա"),
        ("ǅep Ɗan Ọmọ Ёж", "ǆep ɗan ọmọ ёж"),
    ],
)
def test_uncased_tokens_do_not_depend_on_capitalization(capitalized, lower_case):
    tokenizer = subwords.train_tokenizer([capitalized, lower_case] * 5, 1000, True)
    expected = tokenizer.encode(lower_case).tokens
    assert tokenizer.encode(capitalized).tokens == expected
    assert tokenizer.encode(unicodedata.normalize("NFD", capitalized)).tokens == expected


def test_uncased_keeps_dotted_and_dotless_i_distinct():
    tokenizer = subwords.train_tokenizer(["Ilık ilik sınır sinir"] * 5, 1000, True)
    assert tokenizer.decode(tokenizer.encode("Ilık İlik").ids) == "ılık ilik"
