import random
import textwrap

import pytest

from tests.corpus.files.samples import format_json_lines, read_paragraphs, write_files
from tests.corpus.nli.news import LATIN, make_news

HAN = [chr(0x4E00 + index) for index in range(600)]


def test_wrapped_articles_are_unwrapped(tmp_path):
    story = tuple(
        f"Ang ika-{index} talata ay " + "napakahaba at " * 12 + "tapos." for index in range(3)
    )
    text = "\n\n".join(textwrap.fill(paragraph, 72) for paragraph in story)
    assert read_paragraphs(write_files(tmp_path, {"a.txt": text, "b.txt": text})) == [story, story]


def generate_articles(seed, **options):
    """Return 40 articles of three paragraphs, each of one to four sentences."""
    rng, space = random.Random(seed), options.get("space", " ")
    return [
        tuple(space.join(sentences[start:][: rng.randint(1, 4)]) for start in (0, 4, 8))
        for sentences in make_news(40, 12, seed, **options)
    ]


@pytest.mark.parametrize("width", [40, 72, 132])
@pytest.mark.parametrize("serialization", ["json_lines", "headings", "files", "blocks"])
def test_unwrapping_restores_original_paragraphs(tmp_path, width, serialization):
    expected = generate_articles(
        width, words=[*LATIN[:900], *(f"pag-{word}" for word in LATIN[:90])]
    )
    texts = ["\n\n".join(textwrap.fill(text, width) for text in article) for article in expected]
    if serialization == "blocks":
        expected = [(text,) for article in expected for text in article]
    files = {
        "json_lines": {"a.jsonl": format_json_lines(texts)},
        "headings": {"a.txt": "".join(f"= Title =\n{text}\n" for text in texts)},
        "files": {f"{index:02}.txt": text for index, text in enumerate(texts)},
        "blocks": {"a.txt": "\n\n".join(texts)},
    }[serialization]
    actual = read_paragraphs(write_files(tmp_path, files))
    # A file of a few lines is too short_indices for width detection.
    short_indices = {
        index
        for index, text in enumerate(texts)
        if serialization == "files" and len(text) < 5 * width
    }
    assert len(actual) == len(expected)
    assert {
        index for index, article in enumerate(expected) if article != actual[index]
    } <= short_indices


def test_wrapped_text_without_spaces_is_joined_without_spaces(tmp_path):
    expected = generate_articles(0, words=HAN, space="", stop="。")
    texts = ["\n\n".join(textwrap.fill(text, 24) for text in article) for article in expected]
    assert read_paragraphs(write_files(tmp_path, {"a.jsonl": format_json_lines(texts)})) == expected


def test_wrapped_text_without_blank_lines_is_split_only_between_sentences(tmp_path):
    paragraphs = [text for article in generate_articles(1) for text in article]
    wrapped = "\n".join(textwrap.fill(text, 72, initial_indent="    ") for text in paragraphs)
    actual = [
        text
        for article in read_paragraphs(write_files(tmp_path, {"a.txt": wrapped}))
        for text in article
    ]
    assert " ".join(actual) == " ".join(paragraphs)
    assert all(text.endswith(".") for text in actual)


@pytest.mark.parametrize("stop", [".", ""])
def test_one_sentence_per_line_with_headlines_is_not_joined(tmp_path, stop):
    expected = [(first.rstrip("."), *rest) for first, *rest in make_news(40, stop=stop)]
    texts = map("\n".join, expected)
    assert read_paragraphs(write_files(tmp_path, {"a.jsonl": format_json_lines(texts)})) == expected
