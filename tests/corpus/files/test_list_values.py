import json

import numpy as np
import pytest

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.examples import get_word_lists, read_examples
from electra_jax.corpus.files.tables import read_table, write_table
from tests.corpus.files.samples import write_labels

LABEL_LISTS = [("rain", "price"), ("price",), (), ("rain",), ("road", "rain"), ("road",)]
WORDS = [("Ana", "it's", '"', ","), ("[", "a\\b", "Niño😀")]
TAGS = [("B-PER", "O", "O", "O"), ("O", "O", "B-PER")]


@pytest.mark.parametrize(
    ("name", "format_list"),
    [
        ("a.jsonl", list),
        ("a.parquet", list),
        ("a.csv", list),
        ("a.csv", str),
        ("a.csv", lambda labels: str(np.array(labels))),
        ("a.csv", lambda labels: f"[{', '.join(labels)}]"),
        ("a.csv", lambda labels: " ".join(f"__label__{label}" for label in labels)),
        *(("a.csv", separator.join) for separator in ("|", ",", ", ", ";", " ", "、", "/")),
    ],
    ids=range(14),
)
def test_label_list_formats_give_same_labels(tmp_path, name, format_list):
    examples = read_examples(write_labels(tmp_path / name, map(format_list, LABEL_LISTS)))
    assert (examples.task_type, examples.has_label_lists) == ("multi-label", True)
    assert examples.labels == LABEL_LISTS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([["a", "A", "b"], None, []], [("a", "b"), ()]),
        (["food, drink|travel", "#N/A", "travel"], [("food, drink", "travel"), ("travel",)]),
        ([[0, 1, 1], [1, 0, 0], [0, 0, 0]], [("1", "2"), ("0",), ()]),
        ([[0, 1], [1], [27]], [("0", "1"), ("1",), ("27",)]),
    ],
    ids=["duplicates and null", "comma in name", "multi-hot", "ids"],
)
def test_label_lists_are_parsed(tmp_path, values, expected):
    path = write_labels(tmp_path / "a.jsonl", values)
    assert read_examples(path, task_type="multi-label").labels == expected


@pytest.mark.parametrize(
    ("name", "format_list"),
    [
        ("a.jsonl", list),
        ("a.json", list),
        ("a.parquet", list),
        ("a.csv", json.dumps),
        ("a.csv", lambda items: str(list(items))),
        ("a.csv", lambda items: str(np.array(items))),
        ("a.tsv", " ".join),
    ],
    ids=range(7),
)
def test_word_and_tag_formats_give_same_examples(tmp_path, name, format_list):
    rows = zip(map(format_list, WORDS), map(format_list, TAGS), strict=True)
    write_table(tmp_path / name, ["tokens", "ner_tags"], rows)
    examples = read_examples(tmp_path / name)
    assert (examples.task_type, examples.texts, examples.labels) == ("tagging", WORDS, TAGS)


def test_integer_tags_become_text_and_untagged_rows_are_skipped(parse_examples):
    examples = parse_examples(
        '{"words": ["a", "b"], "labels": [0, 3]}\n{"words": ["c", "d"], "labels": [-1, -1]}\n'
        '{"words": ["e"], "labels": null}'
    )
    assert (examples.task_type, examples.labels) == ("tagging", [("0", "3")])


@pytest.mark.parametrize(
    ("tags", "message"),
    [("[0]", r"has 2 word\(s\) but 1 tag"), ("[]", "but 0 tag"), ("[0, null]", "'d' has no tag")],
)
def test_incomplete_tag_sequence_is_named(parse_examples, tags, message):
    with pytest.raises(UserError, match=f"line 2.*{message}"):
        parse_examples(
            f'{{"tokens": ["a", "b"], "tags": [0, 1]}}\n{{"tokens": ["c", "d"], "tags": {tags}}}'
        )


def test_get_word_lists_returns_none_for_plain_text(tmp_path):
    rows = [["[foto] Ana pergi [1]", ["a", "b c"]], ["[sic]", None]]
    write_table(tmp_path / "a.jsonl", ["text", "tokens"], rows)
    table = read_table(tmp_path / "a.jsonl")
    assert get_word_lists(table, "text") is None
    assert get_word_lists(table, "tokens") == [("a", "b c"), ()]
