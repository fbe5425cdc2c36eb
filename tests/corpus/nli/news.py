"""Synthetic news, and independent readers of a benchmark's files."""

import csv
import json
import random
import re
from itertools import product

from electra_jax.corpus.files.articles import Article
from electra_jax.corpus.nli.cleaning import DROP_REASONS
from electra_jax.corpus.nli.stories import find_stories

LATIN = ["".join(parts) for parts in product("bdgklmnprst", "aeiou", "bdgklmnprst", "aeiou")]


def make_news(article_count, paragraph_count=5, seed=0, words=LATIN, space=" ", stop="."):
    """Return a list of paragraphs for each of `article_count` articles, on eight topics."""
    rng = random.Random(seed)
    common_words, topic_size = words[:30], (len(words) - 30) // 8

    def make_paragraph(topic):
        topic_words = words[30 + topic * topic_size :][:topic_size]
        sample = rng.choices(common_words, k=4) + rng.choices(topic_words, k=rng.randint(7, 14))
        return space.join(rng.sample(sample, len(sample))).capitalize() + stop

    topics = (index % 8 for index in range(article_count))
    return [[make_paragraph(topic) for _ in range(paragraph_count)] for topic in topics]


def write_news(path, articles):
    lines = (json.dumps({"text": "\n".join(article)}) + "\n" for article in articles)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def build_articles(news):
    return [Article(str(index), "", tuple(article)) for index, article in enumerate(news)]


def clean_news(news, language="xx"):
    """Return the stories in `news`, and each cleaned paragraph's drop reason."""
    stories = find_stories(build_articles(news), language)
    reasons = [DROP_REASONS[reason] for reason in stories.paragraphs.reason_ids]
    return stories, dict(zip(stories.paragraphs.texts.to_pylist(), reasons, strict=True))


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def write_csv(path, columns, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([columns, *rows])
    return path


def read_pair_texts(*files):
    return {row[side] for file in files for row in read_csv(file) for side in ("s1", "s2")}


def collect_bigrams(text):
    words = re.findall(r"\w+", text.lower())
    return set(zip(words, [*words[1:], ""], strict=True))


def compute_jaccard(left, right):
    return len(left & right) / len(left | right)
