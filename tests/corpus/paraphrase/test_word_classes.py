import pytest

from electra_jax.corpus.paraphrase.word_classes import get_word_class


@pytest.mark.parametrize(
    ("expected_class", "tags"),
    [
        ("noun", "NOUN NN NNS B-NNO NSD n Noun"),
        ("verb", "VERB VB VBZ VBT VSA v"),
        ("adjective", "ADJ JJ ASP a s"),
        ("adverb", "ADV RB D-- adv r"),
        ("proper_noun", "PROPN NNP"),
        ("other", "ADP AUX NUM NEG NND SC SYM MD RP WH R-- S-- p num pron"),
    ],
)
def test_tags_map_to_word_classes(expected_class, tags):
    assert set(map(get_word_class, tags.split())) == {expected_class}
