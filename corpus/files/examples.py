"""Read the texts and labels of any task from a table."""

from collections.abc import Collection, Sequence

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike
from electra_jax.corpus.files.column_selection import (
    choose_text_columns,
    choose_word_column,
    match_text_columns,
    quote_names,
    require_same_count,
)
from electra_jax.corpus.files.example_rows import Examples, build_examples
from electra_jax.corpus.files.label_columns import (
    choose_label_columns,
    match_label_columns,
    match_multi_label_columns,
)
from electra_jax.corpus.files.label_values import may_mark_missing_label, normalize_label
from electra_jax.corpus.files.list_values import get_word_lists
from electra_jax.corpus.files.tables import Table, read_table
from electra_jax.corpus.files.task_types import TaskType, infer_task_type

__all__ = [
    "Examples",
    "TaskType",
    "get_word_lists",
    "read_evaluation_examples",
    "read_examples",
    "read_examples_for_model",
]


def read_examples(
    path: PathLike,
    text_columns: Sequence[str] = (),
    label_columns: Sequence[str] = (),
    labeled: bool = True,
    classes: Collection[str] | None = None,
    task_type: TaskType | None = None,
) -> Examples:
    """Read a table's texts and labels. Rows that lack either are skipped and logged.

    The task is inferred unless `task_type` is set. `classes`, the labels of a stored run, also
    disables inference: the default is then classification, or multi-label for several columns.
    """
    table = read_table(path, task_type == "tagging" if task_type or classes else None)
    label_names: tuple[str, ...] = ()
    if labeled:
        label_names = choose_label_columns(table, label_columns, text_columns, task_type)
        if classes and not task_type:
            task_type = "classification" if len(label_names) == 1 else "multi-label"
        task_type = task_type or infer_task_type(table, label_names)
    text_names = _choose_texts(table, task_type, text_columns, label_names or label_columns)
    examples = build_examples(table, text_names, label_names, task_type, classes)
    if examples.task_type == "classification" and not classes:
        for label in sorted({label for (label,) in examples.labels}):
            if may_mark_missing_label(normalize_label(label)):
                log_info(
                    f"{path}: {label!r} is read as a class. If it means no label, empty its cells."
                )
    has_tag_strings = examples.task_type == "tagging" and label_names[0] not in table.typed_values
    if has_tag_strings and len(examples) > 1 and max(map(len, examples.texts)) == 1:
        raise UserError(
            f"{path} has one word in every row, but tagging needs sentences. Write one token per "
            "line with a blank line after each sentence (CoNLL), or pass --task classification."
        )
    return examples


def read_evaluation_examples(path: PathLike, train: Examples, is_explicit: bool) -> Examples:
    """Read a validation or test file for `train`. `is_explicit`: --text-columns is set."""
    task_type = train.task_type
    table = read_table(path, task_type == "tagging")
    classes = list(dict.fromkeys(label for row in train.labels for label in row))
    if task_type == "multi-label":
        labels = classes if train.has_label_lists else list(train.label_columns)
        label_names = match_multi_label_columns(table, labels, train.label_columns)
        classes = labels
    else:
        label_names = match_label_columns(table, train.label_columns, task_type)
    text_names = _match_texts(table, task_type, train.text_columns, is_explicit, label_names)
    return build_examples(table, text_names, label_names, task_type, classes)


def read_examples_for_model(
    path: PathLike,
    task_type: TaskType,
    labels: Sequence[str],
    text_columns: Sequence[str],
    label_columns: Sequence[str],
    requested_text_columns: str | None,
    requested_label_columns: str | None,
) -> Examples:
    """Read a file on which to score a model that has `task_type` and the label names `labels`.

    `text_columns` and `label_columns` are those stored with the model, and may be empty. The
    requested columns are the values of --text-columns and --label-columns.
    """
    table = read_table(path, task_type == "tagging")
    requested_texts = requested_text_columns or ()
    if requested_label_columns:
        label_names = choose_label_columns(table, requested_label_columns, task_type=task_type)
    elif task_type == "multi-label":
        label_names = match_multi_label_columns(table, labels, label_columns)
    elif label_columns and table.has_column(label_columns[0]):
        label_names = (table.resolve_column_name(label_columns[0]),)
    else:
        label_names = choose_label_columns(table, (), requested_texts, task_type)
    if len(label_names) > 1:
        label_names = _order_binary_columns(table, label_names, labels)
    if text_columns and not requested_texts:
        text_names = _match_texts(table, task_type, text_columns, False, label_names)
    else:
        text_names = _choose_texts(table, task_type, requested_texts, label_names)
        require_same_count(table, text_names, text_columns or text_names)
    return build_examples(table, text_names, label_names, task_type, labels)


def _choose_texts(
    table: Table, task_type: TaskType | None, requested: Sequence[str], label_columns: Sequence[str]
) -> tuple[str, ...]:
    if task_type == "tagging":
        return (choose_word_column(table, requested, label_columns),)
    return choose_text_columns(table, requested, label_columns)


def _match_texts(
    table: Table,
    task_type: TaskType | None,
    expected: Sequence[str],
    is_explicit: bool,
    label_columns: Sequence[str],
) -> tuple[str, ...]:
    if task_type == "tagging":
        existing_columns = list(filter(table.has_column, expected))
        return (choose_word_column(table, existing_columns, label_columns),)
    return match_text_columns(table, expected, is_explicit, label_columns)


def _order_binary_columns(
    table: Table, columns: tuple[str, ...], labels: Sequence[str]
) -> tuple[str, ...]:
    """Return `columns` in the order of `labels`, or unchanged if they have other names."""
    if len(columns) != len(labels):
        raise UserError(
            f"The model has {len(labels)} labels, but {table.path} has the {len(columns)} label "
            f"columns {quote_names(columns)}. Select one for each label with --label-columns."
        )
    named_columns = tuple(map(table.resolve_column_name, filter(table.has_column, labels)))
    return named_columns if set(named_columns) == set(columns) else columns
