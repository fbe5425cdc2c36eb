"""Parse the cells that contain lists: words, tags and label names."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.corpus.files.records import format_cell
from electra_jax.corpus.files.tables import Table

QUOTED_ITEM = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
# NumPy prints no commas, and `ast.literal_eval` would concatenate such items.
QUOTED_ITEMS = re.compile(rf"\s*+(?:(?:{QUOTED_ITEM.pattern})[,\s]*+)*+")
BRACKETS = ("[]", "()", "{}")
FASTTEXT_PREFIX = "__label__"
# In order of precedence, so that the names in "food, drink|travel" keep their commas.
LIST_SEPARATORS = ("[|｜]", "[;؛；]", "[,、،，]")
WORD_SEPARATORS = " /+&"
INTEGERS = re.compile(r"\d+( \d+)*")


def get_word_lists(table: Table, column: str) -> list[tuple[str, ...]] | None:
    """Return each row's words if `column` contains lists or list literals, or else None."""
    values = table.get_values(column := table.resolve_column_name(column))
    cells = table.cells[column]
    word_lists = [_parse_list(value, allow_unquoted=False) for value in values]
    text_count = sum(w is None and bool(c.strip()) for w, c in zip(word_lists, cells, strict=True))
    if sum(words is not None for words in word_lists) <= text_count:
        return None
    rows = zip(word_lists, cells, strict=True)
    return [tuple(cell.split()) if words is None else words for words, cell in rows]


def split_words(table: Table, column: str) -> list[tuple[str, ...]]:
    """Return `get_word_lists`, or else the cells of `column` split at whitespace."""
    return get_word_lists(table, column) or [tuple(cell.split()) for cell in table.cells[column]]


def split_tags(value: Any) -> tuple[str, ...]:
    """Return the items of a list or list literal `value`, or else split it at whitespace."""
    tags = _parse_list(value, allow_unquoted=True)
    return tuple(format_cell(value).split() if tags is None else map(str.strip, tags))


def split_label_lists(
    values: Sequence[Any], known_labels: Collection[str] = ()
) -> list[tuple[str, ...]]:
    """Return the non-empty items of each of `values`. One of `known_labels` is never split."""
    known_keys = set(map(normalize_label, known_labels))
    parsed_lists = [_parse_list(value, allow_unquoted=True) for value in values]
    texts = {
        " ".join(format_cell(value).split())
        for value, items in zip(values, parsed_lists, strict=True)
        if items is None
    }
    separator = _choose_separator(set(map(normalize_label, texts)) - known_keys - {""}, known_keys)

    def split_text(value: Any) -> Sequence[str]:
        text = " ".join(format_cell(value).split())
        if normalize_label(text) in known_keys:
            return [text]
        if text.startswith(FASTTEXT_PREFIX):
            return text.split(FASTTEXT_PREFIX)
        return re.split(separator, text) if separator else [text]

    return [
        tuple(filter(None, map(str.strip, split_text(value) if items is None else items)))
        for value, items in zip(values, parsed_lists, strict=True)
    ]


def are_multi_hot_vectors(label_lists: Sequence[Sequence[str]]) -> bool:
    """Return whether `label_lists` have one length and only the items 0 and 1."""
    lengths = set(map(len, label_lists))
    has_only_bits = all({"0", "1", "true", "false"}.issuperset(items) for items in label_lists)
    return len(lengths) == 1 and min(lengths) > 1 and has_only_bits


def joins_labels(keys: Collection[str], separator: str, labels: Collection[str]) -> bool:
    """Return whether most of the `keys` that contain `separator` consist only of `labels`.

    Class names overlap, as "very good" and "very bad" do, so each item must be a label. One name
    such as "science fiction" can meet that by chance, so most keys must.
    """
    item_sets = [items for key in keys if len(items := set(re.split(separator, key))) > 1]
    return 2 * sum(all(item in labels for item in items) for items in item_sets) > len(item_sets)


def _choose_separator(keys: set[str], known_keys: set[str]) -> str | None:
    """Return the pattern that separates the labels in `keys`, or None if each key is one label."""
    for pattern in LIST_SEPARATORS:
        if any(re.search(pattern, key) for key in keys):
            return pattern
    for separator in (*WORD_SEPARATORS, WORD_SEPARATORS):
        if joins_labels(keys, f"[{separator}]+", keys | known_keys):
            return f"[{separator}]+"
    word_counts = Counter(word for key in keys for word in key.split())
    has_permutations = len({frozenset(key.split()) for key in keys}) < len(keys)
    has_combinations = len(keys) > len(word_counts)
    is_spaced = has_permutations or has_combinations or all(map(INTEGERS.fullmatch, keys))
    return " " if is_spaced else None


def _parse_list(value: Any, allow_unquoted: bool) -> tuple[str, ...] | None:
    """Return the items of a list, or of its text in JSON, Python, NumPy or PostgreSQL syntax."""
    if isinstance(value, list):
        return tuple(map(_format_item, value))
    text = value.strip() if isinstance(value, str) else ""
    if text[:1] + text[-1:] not in (BRACKETS if allow_unquoted else BRACKETS[:1]):
        return None
    body = text[1:-1]
    if QUOTED_ITEMS.fullmatch(body):
        return tuple(map(_unquote_item, QUOTED_ITEM.findall(body)))
    if not allow_unquoted:
        return None
    has_only_numbers = re.fullmatch(r"[-\d.\s]+", body)
    items = (item.strip().strip("'\"") for item in body.split(None if has_only_numbers else ","))
    return tuple(re.sub(r"^(\d+)\.0?$", r"\1", item) for item in items if item)


def _format_item(item: Any) -> str:
    return str(int(item)) if isinstance(item, float) and item.is_integer() else format_cell(item)


def _unquote_item(literal: str) -> str:
    if "\\" in literal:
        with suppress(ValueError):
            return json.loads(literal).encode(errors="ignore").decode()
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(literal).encode(errors="ignore").decode()
    return literal[1:-1]
