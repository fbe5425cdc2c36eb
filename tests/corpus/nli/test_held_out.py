import random
import re
import textwrap
import tracemalloc
import unicodedata

import pytest

from electra_jax.common.storage import write_json
from electra_jax.corpus.files.articles import Article, write_articles
from electra_jax.corpus.nli import held_out, output_files
from electra_jax.corpus.nli.held_out import exclude_held_out
from tests.corpus.nli.news import LATIN, build_articles, make_news, read_csv, write_csv

THAI = ["".join(random.Random(seed).sample("กขคงจชซดตถทนบปผพฟมยรลวสหอ", 3)) for seed in range(900)]
# Generator options, and the n-gram length in words or, without spaces, in characters.
SCRIPTS = {
    "latin": ({"words": [f"{w}-{w}éı" if index % 4 else w for index, w in enumerate(LATIN)]}, 8),
    "han": (
        {"words": [chr(0x4E00 + index) for index in range(900)], "space": "", "stop": "。"},
        12,
    ),
    "thai": ({"words": THAI, "space": "", "stop": ""}, 24),
}


def write_benchmark(directory, news, dropped=()):
    write_json(directory / output_files.SUMMARY_FILE, {"format": 1, "sentence_language": "xx"})
    write_articles(directory / output_files.HELD_OUT_FILE, build_articles(news))
    write_csv(
        directory / output_files.ARTICLES_FILE, ["source", "split"], [("0", "test"), ("9", "train")]
    )
    write_csv(directory / output_files.DROPPED_FILE, ["source", "reason", "text"], dropped)
    return directory


def collect_ngrams(paragraphs, size, is_spaced):
    """A plain reference: case and punctuation are removed, and paragraphs are joined."""
    text = unicodedata.normalize("NFC", " ".join(paragraphs)).upper()
    words = re.sub(r"[^\w\s]", "", text).split()
    tokens = words if is_spaced else "".join(words)
    return {tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)}


def reformat_text(text, rng):
    transforms = [
        str.upper,
        lambda text: re.sub(r"[^\w\s]", "", text),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace(" ", " , "),
    ]
    for transform in rng.sample(transforms, rng.randrange(3)):
        text = transform(text)
    width = rng.choice([9, 30, 72, 10_000])
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=" " not in text)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_every_held_out_ngram_is_removed(tmp_path, monkeypatch, script, seed):
    monkeypatch.setattr(held_out, "CHARACTERS_PER_BATCH", 2_000)
    (options, size), rng = SCRIPTS[script], random.Random(seed)
    space = options.get("space", " ")
    news = make_news(20, seed=seed, **options)
    unrelated_news = make_news(40, 8, seed + 9, **options)
    extra_news = []
    for story, surrounding_text in zip(news, unrelated_news, strict=False):
        tokens = " ".join(story).split() if space else list("".join(story))
        excerpt = tokens[rng.randrange(len(tokens) - size - 5) :][: rng.choice([size + 5, 999])]
        lines = reformat_text(
            space.join([*surrounding_text[:4], *excerpt, *surrounding_text[4:]]), rng
        )
        extra_news += [lines] if rng.random() < 0.7 else [[line] for line in lines]
    held_out_ngrams = set().union(*(collect_ngrams(story, size, space) for story in news))
    assert len(held_out_ngrams & collect_ngrams(map(" ".join, extra_news), size, space)) > 100

    articles = build_articles([*extra_news, *unrelated_news[20:]])
    actual = list(exclude_held_out(iter(articles), write_benchmark(tmp_path, news)))
    paragraphs = [text for article in actual for text in article.paragraphs]
    assert not held_out_ngrams & collect_ngrams(paragraphs, size, space)
    assert actual[-20:] == articles[-20:]


@pytest.mark.parametrize("batch_size", [1, 10_000])
def test_ngram_that_spans_articles_and_batches_is_removed(tmp_path, monkeypatch, batch_size):
    monkeypatch.setattr(held_out, "CHARACTERS_PER_BATCH", batch_size)
    news = make_news(1)
    words = news[0][0].split()[:8]
    articles = build_articles([["Una."], [" ".join(words[:4])], [" ".join(words[4:])], ["Huli."]])
    actual = exclude_held_out(articles, write_benchmark(tmp_path, news))
    assert list(actual) == [articles[0], articles[3]]


def test_only_the_matching_sentence_of_a_long_paragraph_is_removed(tmp_path):
    news, sentences = make_news(1), make_news(1, 10, seed=1)[0]
    quotation = f"{sentences[0][:-1]} {' '.join(news[0][1].lower().split()[:8])} {sentences[1]}"
    article = Article("a", "", (" ".join([*sentences[2:5], quotation, *sentences[5:]]),))
    (actual,) = exclude_held_out([article], write_benchmark(tmp_path, news))
    assert actual.paragraphs == (" ".join(sentences[2:]),)


def test_paragraphs_dropped_from_held_out_stories_are_removed(tmp_path):
    texts = make_news(1, 3, seed=1)[0]
    reasons = "too long", "repeated across stories", "too long"
    write_benchmark(tmp_path, make_news(1), zip("009", reasons, texts, strict=True))
    articles = build_articles([[text] for text in texts])
    assert list(exclude_held_out(articles, tmp_path)) == articles[1:]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_extra_text(tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "CHARACTERS_PER_BATCH", 10_000)
    write_benchmark(tmp_path, make_news(1))
    articles, peaks = build_articles(make_news(50, seed=1)), []
    for repeat_count in 1, 1, 5:
        tracemalloc.start()
        stream = (article for _ in range(repeat_count) for article in articles)
        assert sum(1 for _ in exclude_held_out(stream, tmp_path)) == 50 * repeat_count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.slow
def test_wrapped_real_stories_are_removed_and_training_stories_remain(benchmark, lee_stories):
    splits = [row["split"] for row in read_csv(benchmark / output_files.ARTICLES_FILE)]
    news = [textwrap.wrap(re.sub(r"[^\w\s]", "", story).lower(), 72) for story in lee_stories]
    actual = list(exclude_held_out(build_articles(news), benchmark))
    assert {splits[int(article.source)] for article in actual} == {"train"}
    training = [lines for lines, split in zip(news, splits, strict=True) if split == "train"]
    assert sum(len(article.paragraphs) for article in actual) > 0.95 * sum(map(len, training))
