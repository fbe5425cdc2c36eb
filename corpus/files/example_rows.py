"""Convert the selected columns of a table to examples, and skip the incomplete rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.corpus.files.column_selection import quote_names
from electra_jax.corpus.files.label_values import (
    POSITIVE_LABELS,
    find_missing_labels,
    normalize_label,
)
from electra_jax.corpus.files.lines import format_line_numbers
from electra_jax.corpus.files.list_values import (
    are_multi_hot_vectors,
    split_label_lists,
    split_tags,
    split_words,
)
from electra_jax.corpus.files.scores import find_missing_scores, parse_scores
from electra_jax.corpus.files.tables import Table
from electra_jax.corpus.files.task_types import TaskType

# `_` is an unannotated CoNLL-U field. The numbers are those of `datasets` and of PyTorch's losses.
MISSING_TAGS = frozenset({"", "_", "-1", "-100", "NaN", "nan", "N/A", "#N/A"})

type _Rows = list[tuple[str, ...]]


@dataclass(frozen=True)
class Examples:
    texts: _Rows
    """One or two texts per row. For tagging, the words of the sentence."""
    labels: _Rows
    """One stripped label per label column. Compare labels with `normalize_label`.

    For regression, the `repr` of a finite float. For tagging, one tag per word. With
    `has_label_lists`, the row's distinct label names.
    """
    text_columns: tuple[str, ...]
    label_columns: tuple[str, ...]
    lines: list[int]
    table: Table
    """All columns of the rows that were not skipped.

    `get_values` returns scores and label lists parsed, so any subset of rows reads back unchanged.
    """
    task_type: TaskType | None
    """None if the labels were not read."""
    has_label_lists: bool = False
    """Whether multi-label data has one column of lists rather than a 0/1 column per label."""

    def __len__(self) -> int:
        return len(self.texts)


def build_examples(
    table: Table,
    text_columns: tuple[str, ...],
    label_columns: tuple[str, ...],
    task_type: TaskType | None,
    classes: Collection[str] | None,
) -> Examples:
    """Parse the selected columns of `table`. `classes` has the training labels, if known."""
    has_label_lists = task_type == "multi-label" and len(label_columns) == 1
    if len(label_columns) == 1 and not (task_type == "classification" and classes):
        _require_flat_values(table, label_columns[0], allow_lists=task_type != "classification")
    table = _drop_unlabeled_rows(table, label_columns, task_type, classes)
    texts = (
        split_words(table, text_columns[0])
        if task_type == "tagging"
        else _get_stripped_rows(table, text_columns)
    )
    is_empty = [not row if task_type == "tagging" else not all(row) for row in texts]
    table = _drop_rows(table, is_empty, f"an empty text in {quote_names(text_columns, 'or')}")
    texts = [row for row, is_dropped in zip(texts, is_empty, strict=True) if not is_dropped]
    if label_columns and task_type == "regression":
        scores = parse_scores(table, label_columns[0])
        table, labels = table.replace_values(label_columns[0], scores), _format_scores(scores)
    elif label_columns and task_type == "tagging":
        labels = _parse_tags(table, label_columns[0], texts)
    elif has_label_lists:
        labels = _parse_label_lists(table, label_columns[0], classes or ())
        table = table.replace_values(label_columns[0], list(map(list, labels)))
    else:
        labels = _get_stripped_rows(table, label_columns)
    task_type = task_type if label_columns else None
    return Examples(
        texts, labels, text_columns, label_columns, table.lines, table, task_type, has_label_lists
    )


def _require_flat_values(table: Table, column: str, allow_lists: bool) -> None:
    for line, value in zip(table.lines, table.typed_values.get(column, ()), strict=False):
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) for item in items):
            raise UserError(
                f"{table.path}, line {line}: {column!r} contains an object or a nested list. "
                "Write a label, a score, a list of labels or a list with one tag per word."
            )
        if len(items) > 1 and not allow_lists:
            raise UserError(
                f"{table.path}, line {line}: {column!r} has {len(items)} labels, but "
                "classification needs one. Pass --task multi-label or --task tagging."
            )


def _drop_unlabeled_rows(
    table: Table,
    columns: tuple[str, ...],
    task_type: TaskType | None,
    classes: Collection[str] | None,
) -> Table:
    if len(columns) > 1:
        classes = classes and ("0", "1")  # The label names are not the values of these columns.
    masks = {name: _find_missing_rows(table, name, task_type, classes, columns) for name in columns}
    spellings = {
        cell.strip()[:20]
        for name, mask in masks.items()
        for cell, is_missing in zip(table.cells[name], mask, strict=True)
        if is_missing
    }
    markers = sorted(spellings - {""})[:5]
    marker_text = f", written as {quote_names(markers, 'or')}" if markers else ""
    reason = f"no label in {quote_names(columns, 'or')}{marker_text}"
    return _drop_rows(table, list(map(any, zip(*masks.values(), strict=True))), reason)


def _find_missing_rows(
    table: Table,
    column: str,
    task_type: TaskType | None,
    classes: Collection[str] | None,
    label_columns: Sequence[str],
) -> list[bool]:
    cells, values = table.cells[column], table.get_values(column)
    if task_type == "tagging":
        return [value != [] and MISSING_TAGS.issuperset(split_tags(value)) for value in values]
    is_regression = task_type == "regression"
    markers = find_missing_scores(cells) if is_regression else find_missing_labels(cells, classes)
    if task_type != "multi-label" or len(label_columns) > 1:
        return [cell in markers for cell in cells]
    # An empty list or an empty string is the empty label set, but null and NaN are missing.
    return [
        cell in markers
        and not isinstance(value, list)
        and not (isinstance(value, str) and not value.strip())
        for cell, value in zip(cells, values, strict=True)
    ]


def _drop_rows(table: Table, is_dropped: Sequence[bool], reason: str) -> Table:
    if not any(is_dropped):
        return table
    if all(is_dropped):
        raise UserError(
            f"Every row of {table.path} has {reason}. Add the values, or select other columns."
        )
    lines = [line for line, dropped in zip(table.lines, is_dropped, strict=True) if dropped]
    location = format_line_numbers(lines)
    log_info(f"{table.path}: skipped {len(lines):,} row(s) with {reason} ({location}).")
    return table.take([index for index, dropped in enumerate(is_dropped) if not dropped])


def _get_stripped_rows(table: Table, names: Sequence[str]) -> _Rows:
    columns = [map(str.strip, table.cells[name]) for name in names]
    return list(zip(*columns, strict=True)) if names else [()] * len(table)


def _format_scores(scores: Sequence[float]) -> _Rows:
    return [(repr(score),) for score in scores]


def _parse_tags(table: Table, column: str, sentences: _Rows) -> _Rows:
    tag_lists = list(map(split_tags, table.get_values(column)))
    for line, words, tags in zip(table.lines, sentences, tag_lists, strict=True):
        if len(tags) != len(words):
            raise UserError(
                f"{table.path}, line {line}, has {len(words)} word(s) but {len(tags)} tag(s) in "
                f"{column!r}. Give each word exactly one tag."
            )
        for word, tag in zip(words, tags, strict=True):
            if tag in ("", "-100"):
                raise UserError(
                    f"{table.path}, line {line}: the word {word!r} has no tag in {column!r}. "
                    "Give each word exactly one tag."
                )
    return tag_lists


def _parse_label_lists(table: Table, column: str, classes: Collection[str]) -> _Rows:
    label_lists = split_label_lists(table.get_values(column), classes)
    if are_multi_hot_vectors(label_lists):
        log_info(f"{table.path}: {column!r} has 0/1 vectors, so the labels are numbered from 0.")
        return [
            tuple(str(index) for index, bit in enumerate(bits) if bit in POSITIVE_LABELS)
            for bits in label_lists
        ]
    return list(map(_remove_duplicates, label_lists))


def _remove_duplicates(labels: Sequence[str]) -> tuple[str, ...]:
    first_spellings: dict[str, str] = {}
    for label in labels:
        first_spellings.setdefault(normalize_label(label), label)
    return tuple(first_spellings.values())
