import pytest

from electra_jax.data.fastai_tokens import tokenize_words

# From fastai 2.8's rules and spaCy 3.8's English tokenizer, without `xxbos` and whitespace.
FASTAI_WORDS = {
    "It's so coooool!!!": "xxmaj it 's so c xxrep 5 o l xxrep 3 !",
    "ang ang ang ang saya, ha ha": "xxwrep 4 ang saya , ha ha",
    "word word word wording": "xxwrep 3 word wording",
    "I AM SHOUTING at McDonald and A Dog": "i xxup am xxup shouting at mcdonald and a xxmaj dog",
    "#fastai at/o a\\b": "# fastai at / o a \\ b",
    "isa #39;t isa&nbsp;&lt;unk": "isa ' t isa & < unk",
    "nag @-@ aral ng 3 @.@ 5<br />oras <unk>": "nag - aral ng 3.5 oras xxunk",
    '"Oo," sabi ni Niño (25).': '" oo , " sabi ni xxmaj niño ( 25 ) .',
    "Teka... $1,500 o 10% sa 2-3km": "xxmaj teka … $ 1,500 o 10 % sa 2 - 3 km",
    "Ángel at ika-10 ng 5:30 p.m.": "ángel at ika-10 ng 5:30 p.m.",
    "Iba't ibang COVID-19 sa U.S.": "xxmaj iba't ibang xxup covid-19 sa xxup u.s .",
}


@pytest.mark.parametrize(("text", "expected"), FASTAI_WORDS.items())
def test_words_equal_fastai_words(text, expected):
    assert tokenize_words(text) == expected.split()


def test_unspaced_script_is_split_into_words():
    assert tokenize_words("ฉันรักภาษาไทย") == ["ฉัน", "รัก", "ภาษา", "ไทย"]
