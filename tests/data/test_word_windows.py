import random

import numpy as np
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from electra_jax.data.tokenizer import Vocabulary
from electra_jax.data.word_windows import WordEncoder, plan_windows
from tests.samples import WORDS

SAMPLE_WORDS = [*WORDS[:30], "Niño", "語", "ñ", "U.S.", ",", "1,5", "don't"]
PRE_TOKENIZERS = {
    "whitespace": pre_tokenizers.BertPreTokenizer(),
    "byte-level": pre_tokenizers.ByteLevel(add_prefix_space=True),
    "metaspace": pre_tokenizers.Metaspace(),
}


@pytest.fixture(scope="module", params=PRE_TOKENIZERS)
def small_vocabulary(request):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Replace("\u00ad", "")
    tokenizer.pre_tokenizer = PRE_TOKENIZERS[request.param]
    special_tokens = ["<unk>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(vocab_size=50, special_tokens=special_tokens, show_progress=False)
    tokenizer.train_from_iterator([" ".join(SAMPLE_WORDS)], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 1), trim_offsets=request.param == "byte-level"
    )
    return Vocabulary(tokenizer, {"unk_token": "<unk>"})


def test_windows_tag_each_word_once_within_capacity():
    rng = random.Random(0)
    for _ in range(500):
        capacity = rng.randint(2, 64)
        max_length = rng.randint(1, capacity // 2)
        lengths = [rng.randint(1, max_length) for _ in range(rng.randint(1, 80))]
        windows = plan_windows(lengths, capacity)
        assert [index for _, tagged in windows for index in tagged] == list(range(len(lengths)))
        assert (len(windows) == 1) == (sum(lengths) <= capacity)
        for window, tagged in windows:
            assert set(tagged) <= set(window) and sum(lengths[i] for i in window) <= capacity


def test_short_text_equals_pretokenized_encoding(small_vocabulary):
    rng, encode = random.Random(0), WordEncoder(small_vocabulary, 512)
    for _ in range(50):
        words = tuple(rng.choices(SAMPLE_WORDS, k=rng.randint(1, 12)))
        expected = small_vocabulary.tokenizer.encode(words, is_pretokenized=True)
        actual = encode([words])
        assert actual.input_ids.tolist() == expected.ids
        first_tokens = list(map(expected.word_ids.index, range(len(words))))
        assert np.flatnonzero(actual.word_ids >= 0).tolist() == first_tokens


@pytest.mark.parametrize("max_length", [8, 13, 32])
def test_long_and_erased_words_are_tagged_once_at_their_first_token(small_vocabulary, max_length):
    rng, choices = random.Random(max_length), [*SAMPLE_WORDS, *["\u00ad", "語" * 99] * 4]
    texts = [tuple(rng.choices(choices, k=rng.randint(1, 60))) for _ in range(20)]
    words = [word for text in texts for word in text]
    windows = WordEncoder(small_vocabulary, max_length)(texts)
    assert windows.lengths.max() <= max_length
    assert windows.word_counts.tolist() == list(map(len, texts))
    assert windows.word_ids[windows.word_ids >= 0].tolist() == list(range(len(words)))
    for word, token_id in zip(words, windows.input_ids[windows.word_ids >= 0], strict=True):
        if word != "\u00ad":
            assert token_id == small_vocabulary.tokenizer.encode(word).ids[1], word
