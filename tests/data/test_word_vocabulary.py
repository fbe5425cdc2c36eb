import pytest

from electra_jax.corpus.files.articles import Article
from electra_jax.data.encoding import InputFormat
from electra_jax.data.fastai_tokens import SPECIAL_WORDS
from electra_jax.data.word_vocabulary import WordVocabulary, pretokenize_articles
from tests.data.test_fastai_tokens import FASTAI_WORDS


def test_words_with_three_occurrences_are_added_by_descending_frequency():
    texts = ["a b c", "b a c", "b a d", "b"]
    vocabulary = WordVocabulary().add_frequent_words(texts, 100)
    assert vocabulary.words == [*SPECIAL_WORDS, "xxsep", "b", "a"]
    truncated = WordVocabulary().add_frequent_words(texts, 11)
    assert truncated.words[10:] == ["b"]
    assert truncated.add_frequent_words(["e f", "f e", "e"], 100).words == [*truncated.words, "e"]


def test_pretraining_and_finetuning_encodings_are_equal():
    texts = tuple(FASTAI_WORDS)
    vocabulary = WordVocabulary().add_frequent_words(texts, 100)
    [article], tokenizer = (
        pretokenize_articles([Article("", "", texts)]),
        vocabulary.build_tokenizer(),
    )
    pretraining_ids = [token for line in article.paragraphs for token in tokenizer.encode(line).ids]
    sequences = vocabulary.encode([(text,) for text in texts], InputFormat(128))
    assert pretraining_ids == sequences.input_ids.tolist()


@pytest.mark.parametrize(
    ("example", "input_format", "expected"),
    [
        (("a b", "c z"), InputFormat(99), "xxbos a b xxsep c xxunk"),
        (("a b c a b c a", "c b"), InputFormat(8), "xxbos a b c a xxsep c b"),
        (("c b", "a b c a b c a"), InputFormat(8), "xxbos c b xxsep a b c a"),
        (("a b c a b", "c b a c b"), InputFormat(8), "xxbos a b c xxsep c b a"),
        (("a b", "c a"), InputFormat(99, 1, "b"), "xxbos a xxsep b xxsep c"),
        (("a b c a b c a b c",), InputFormat(8), "xxbos a b c a b c a"),
    ],
)
def test_encode_adds_special_words_and_truncates(example, input_format, expected):
    vocabulary = WordVocabulary([*SPECIAL_WORDS, "xxsep", "a", "b", "c"])
    input_ids = vocabulary.encode([example], input_format).input_ids
    assert [vocabulary.words[word_id] for word_id in input_ids] == expected.split()
