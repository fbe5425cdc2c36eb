import pytest

from electra_jax.corpus.sentences import split_sentences
from tests.corpus.nli.news import make_news


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("tl", ["Nakatira si Dr. Reyes sa Brgy. San Jose kahapon.", "Umalis siya."]),
        ("zh", ["今天下雨。", "我们不去了！"]),
        ("hi", ["आज बारिश है।", "हम नहीं जाएंगे।"]),
        ("km", ["ថ្ងៃនេះភ្លៀង។", "យើងមិនទៅទេ។"]),
        ("my", ["မိုးရွာတယ်၊ မသွားဘူး။", "အိမ်မှာနေတယ်။"]),
        ("ha", ["Ya ce 'yan sanda sun zo.", "'Yan kasa sun tafi.", "An ga 'kasa' a nan."]),
        ("ha", ["Ya ce ‘yan sanda sun zo.", "Sun tafi gida.", "An ga jama’a a nan."]),
        ("uz", ["Bu o‘zbek tilidir.", "Uning ma’nosi bor.", "O`zi keldi.", "So`ng ketdi."]),
        ("en", ['"Let us move towards peace.', '"We are ready," he said.']),
        ("en", ["He said 'it is so. It's over.'", "Then he left."]),
    ],
)
def test_split_sentences_finds_boundaries(language, sentences):
    assert split_sentences(" ".join(sentences), language) == sentences


def test_split_sentences_ignores_unbalanced_quotation_mark():
    sentences = make_news(1, 40)[0]
    sentences[0] = sentences[0].replace(" ", ' "', 1)
    sentences[-1] = sentences[-1].replace(" ", '" ', 1)
    assert split_sentences(" ".join(sentences), "tl") == sentences
