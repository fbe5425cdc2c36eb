import json
from collections import Counter
from random import Random

import pytest

from electra_jax.corpus.paraphrase.lexicon import Lexicon, read_lexicon
from electra_jax.corpus.paraphrase.operations import WordEditor
from electra_jax.corpus.paraphrase.sentences import parse_sentences
from electra_jax.corpus.paraphrase.settings import AugmentSettings
from tests.corpus.paraphrase.samples import THESAURUS

QUESTION = "Mengapa rumah Budi besar?"


@pytest.fixture(autouse=True)
def thesaurus_file(tmp_path):
    (tmp_path / "dict.json").write_text(json.dumps(THESAURUS))


def collect_results(operation, text=QUESTION):
    """Return the distinct results of `operation` on `text`, without follow-ups."""
    lexicon = read_lexicon(["dict.json"])
    sentence = parse_sentences([text], lexicon, None)[text]
    edit = WordEditor(lexicon, (), AugmentSettings(), Random(0)).operations[operation]
    return {
        words and sentence.join_words(words) for words in (edit(sentence.words) for _ in range(900))
    }


def test_lexical_operations_respect_parts_of_speech():
    assert collect_results("MSR") == {"Mengapa wisma Budi raya?"}
    assert collect_results("RMSR") == {"Mengapa tinggal Budi besar?"}
    assert collect_results("AR") == {"Mengapa rumah Budi kecil?"}
    assert collect_results("AR", 'Kecil, atau "kecil"?') == {'Besar, atau "besar"?'}
    assert collect_results("MRI") == {
        f"Mengapa {noun_phrase} Budi {adjective_phrase}?"
        for noun_phrase in ("rumah wisma", "wisma rumah")
        for adjective_phrase in ("besar raya", "raya besar")
    }
    assert collect_results("MSR", "Di mana Rumah Besar?") == {None}


def test_synonyms_prefer_vocabulary_words_then_mutual_links():
    lexicon = Lexicon()
    lexicon.add_thesaurus(
        {
            "baik": {"tag": "a", "synonyms": ["ayu", "bagus", "tampan"]},
            "bagus": {"tag": "a", "synonyms": ["baik"]},
        }
    )
    for vocabulary, expected in [((), ["bagus"]), (("ayu", "tampan"), ["ayu", "tampan"])]:
        editor = WordEditor(lexicon, vocabulary, AugmentSettings(), Random(0))
        assert editor.get_synonyms("baik", "adjective") == expected


def test_reordering_preserves_capitalization_and_final_punctuation():
    assert collect_results("MS") == {"Rumah Budi besar mengapa?", "Budi besar mengapa rumah?"}
    swaps = collect_results("RS")
    # Two swaps give the even permutations of four words, except the identity.
    assert len(swaps) == 11 and QUESTION not in swaps
    assert all(text[0].isupper() and text[-1] == "?" and "Budi" in text for text in swaps)


def test_deletion_removes_at_least_one_word_but_not_all():
    results = collect_results("RD")
    assert len(results) == 2**4 - 2 and QUESTION not in results
    assert (
        collect_results("RD", "Apa?")
        == collect_results("RS", "Ya ya?")
        == collect_results("MS", "Apa?")
        == {None}
    )
    assert collect_results("RD", "Apa - itu?") == {"Apa -?", "- itu?", "Apa?", "Itu?"}


@pytest.mark.parametrize(
    ("operation", "expected_rates"),
    [
        ("RMSR", {"RMSR+RS": 0.67, "RMSR+RS+RD": 0.33}),
        ("RD", {"RD": 0.5, "RD+RS": 0.5}),
        ("RS", {"RS": 0.5, "RS+RD": 0.5}),
    ],
)
@pytest.mark.slow
def test_follow_up_rates_match_paper(operation, expected_rates):
    lexicon, text = read_lexicon(["dict.json"]), "rumah a b c d e f g h i j k"
    words = parse_sentences([text], lexicon, None)[text].words
    editor = WordEditor(lexicon, (), AugmentSettings(), Random(0))
    counts = Counter(editor.apply_operation(operation, words)[1] for _ in range(10_000))
    assert {name: n / 10_000 for name, n in counts.items()} == pytest.approx(
        expected_rates, abs=0.015
    )
