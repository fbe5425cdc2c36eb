"""Infer the task type from a table's labels."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any, Literal

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.columns import TAG_COLUMN_NAMES, WORD_COLUMN_NAMES, filter_by_names
from electra_jax.corpus.files.conll import TAG_COLUMN, are_bio_tags
from electra_jax.corpus.files.label_values import find_missing_labels, normalize_label
from electra_jax.corpus.files.list_values import (
    WORD_SEPARATORS,
    are_multi_hot_vectors,
    joins_labels,
    split_label_lists,
    split_tags,
    split_words,
)
from electra_jax.corpus.files.scores import parse_number
from electra_jax.corpus.files.tables import Table

TaskType = Literal["classification", "multi-label", "regression", "tagging"]

# A leading zero, as in 007, marks a code rather than a number, and "1." is an ordinal.
CODE = re.compile(r"[-+]?0\d+|\d+\.")
LIST_LITERAL = re.compile(
    r"""\[\s*(['"\d].*|[^,]*,.*)?\]|\(['"\d][^,]*,.*\)|\{(['"]|[^,]*,).*\}"""
    r"|\d+( \d\d?)+|\d+(, ?\d\d?){2,}|__label__\S+ __label__.*",
    re.DOTALL,
)
LIST_SEPARATOR = re.compile(r"\s*[,;|、،؛]\s*")
# In a name, a space follows a comma or a semicolon.
UNSPACED_SEPARATOR = re.compile(r"[,;|][^\s\d]")
MAX_SPARSE_INTEGER_CLASSES = 20
MIN_MATCHING_FRACTION = 0.9
MAX_REPEATING_LIST_FRACTION = 0.25
SAMPLE_ROW_COUNT = 200


class AmbiguousTaskError(UserError):
    """The labels fit several task types, so the user must pass --task."""


def infer_task_type(table: Table, label_columns: Sequence[str]) -> TaskType:
    """Return the task that `label_columns` describe, or raise `UserError` if it is ambiguous."""
    if len(label_columns) > 1:
        return "multi-label"
    (column,) = label_columns
    labels = set(table.cells[column]) - find_missing_labels(table.cells[column])
    keys = set(map(normalize_label, labels))
    labeled_rows = [index for index, cell in enumerate(table.cells[column]) if cell in labels]
    sample = table.take(labeled_rows[:: len(labeled_rows) // SAMPLE_ROW_COUNT + 1])
    if not len(sample) and not _has_list_values(table.get_values(column), keys):
        return "tagging" if filter_by_names([column], TAG_COLUMN_NAMES) else "classification"
    if len(sample) and _has_token_tags(sample, column):
        return "tagging"
    if not _has_list_values(table.get_values(column), keys):
        if _has_numeric_scores(table, column, keys):
            return "regression"
        if not _has_joined_labels(keys):
            return "classification"
    label_lists = split_label_lists(sample.get_values(column))
    repeating_count = sum(len(set(items)) < len(items) for items in label_lists)
    has_repeats = repeating_count > MAX_REPEATING_LIST_FRACTION * len(label_lists)
    if has_repeats and not are_multi_hot_vectors(label_lists):
        raise build_task_error(table, column, "lists that repeat labels", "multi-label", "tagging")
    return "multi-label"


def build_task_error(table: Table, column: str, content: str, *candidates: TaskType) -> UserError:
    flags = " or ".join(f"--task {candidate}" for candidate in candidates)
    return AmbiguousTaskError(
        f"Cannot infer the task of {table.path}: column {column!r} contains {content}. "
        f"Pass {flags}."
    )


def _has_token_tags(sample: Table, column: str) -> bool:
    """Return whether `column` has BIO tags, or as many tags as another column has words."""
    tag_lists = list(map(split_tags, sample.get_values(column)))
    if are_bio_tags(tag for tags in tag_lists for tag in tags):
        return True
    tag_counts = list(map(len, tag_lists))

    def find_matching_counts(name: str) -> list[int]:
        rows = zip(tag_counts, split_words(sample, name), strict=True)
        return [count for count, words in rows if count == len(words)]

    other_columns = [name for name in sample.columns if name != column]
    if word_columns := filter_by_names(other_columns, WORD_COLUMN_NAMES):
        if column != TAG_COLUMN and filter_by_names([column], TAG_COLUMN_NAMES):
            return True
        is_sequence = max(tag_counts) > 1 or column == TAG_COLUMN
        if is_sequence and 2 * len(find_matching_counts(word_columns[0])) >= len(sample):
            return True
    # A label's name in another column, such as `label_text`, has as many words as the label.
    if fmean(count > 2 for count in tag_counts) <= 0.5:
        return False
    text_columns = [name for name in other_columns if 2 * len({*sample.cells[name]}) > len(sample)]
    matches = max(map(find_matching_counts, text_columns), key=len, default=[])
    if len(matches) > MIN_MATCHING_FRACTION * len(sample):
        return True
    if 2 * len(matches) > len(sample) and len(set(matches)) > 1:
        content = "one label per word in most rows, but not in all"
        raise build_task_error(sample, column, content, "tagging", "multi-label", "classification")
    return False


def _has_numeric_scores(table: Table, column: str, keys: Collection[str]) -> bool:
    """Return whether `keys` are measurements. Few or consecutive integers are class ids."""
    readings = [parse_number(key) for key in keys if not CODE.fullmatch(key)]
    numbers = [reading.preferred for reading in readings if reading.preferred is not None]
    if 2 * len(numbers) <= len(keys):
        return False
    has_fractions = any(not n.is_integer() for reading in readings for n in reading if n)
    if has_fractions or len(set(numbers)) < len(numbers):
        return True
    is_id_range = min(numbers) in (0, 1) and len(numbers) > MIN_MATCHING_FRACTION * max(numbers)
    if len(numbers) > MAX_SPARSE_INTEGER_CLASSES and not is_id_range:
        content = f"{len(numbers):,} distinct integers, which may be scores or class codes"
        raise build_task_error(table, column, content, "regression", "classification")
    return False


def _has_list_values(values: Sequence[Any], keys: Collection[str]) -> bool:
    return any(map(LIST_LITERAL.fullmatch, keys)) or any(
        isinstance(value, dict) or (isinstance(value, list) and len(value) != 1) for value in values
    )


def _has_joined_labels(keys: Collection[str]) -> bool:
    """Return whether some of `keys` consist of other labels, joined by a separator or a space."""
    item_sets = {key: set(LIST_SEPARATOR.split(key)) - {""} for key in keys}
    item_counts = Counter(item for items in item_sets.values() for item in items)
    for key, items in item_sets.items():
        # "food, drink" is a list only if both items occur in other labels. For "a|b", one suffices.
        quantifier = any if UNSPACED_SEPARATOR.search(key) else all
        if len(items) > 1 and quantifier(item_counts[item] > 1 for item in items):
            return True
    return joins_labels(keys, f"[{WORD_SEPARATORS}]+", keys)
