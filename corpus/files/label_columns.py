"""Select the label columns of a table."""

from collections import Counter
from collections.abc import Sequence

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.corpus.files.column_selection import resolve_existing_names, split_names
from electra_jax.corpus.files.columns import (
    LABEL_COLUMN_NAMES,
    SCORE_COLUMN_NAMES,
    TAG_COLUMN_NAMES,
    describe_columns,
    filter_by_names,
    normalize_name,
)
from electra_jax.corpus.files.conll import TAG_COLUMN, resolve_field_name
from electra_jax.corpus.files.label_values import (
    NEGATIVE_LABELS,
    POSITIVE_LABELS,
    may_mark_missing_label,
    normalize_label,
)
from electra_jax.corpus.files.tables import Table
from electra_jax.corpus.files.task_types import TaskType, build_task_error, infer_task_type

# The first group that matches a column decides, and must match only one.
NAME_GROUPS: dict[TaskType | None, tuple[tuple[str, ...], ...]] = {
    None: (("label",), LABEL_COLUMN_NAMES),
    "classification": (("label",), LABEL_COLUMN_NAMES, (*SCORE_COLUMN_NAMES, TAG_COLUMN)),
    "multi-label": (("labels",), ("label",), (TAG_COLUMN,), LABEL_COLUMN_NAMES),
    "regression": (("label",), SCORE_COLUMN_NAMES, LABEL_COLUMN_NAMES),
    "tagging": ((TAG_COLUMN,), TAG_COLUMN_NAMES, ("labels",), ("label",)),
}
ID_COLUMN_NAMES = ("id", "idx", "index", "unnamed:0")
# A column with a few invalid cells is still selected, so that they are reported.
MIN_BINARY_FRACTION = 0.75


def choose_label_columns(
    table: Table,
    requested: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    task_type: TaskType | None = None,
) -> tuple[str, ...]:
    """Return the `requested` columns, or the one with a standard name, or all 0/1 columns."""
    if requested:
        names = [resolve_field_name(table.columns, name) for name in split_names(table, requested)]
        if len(names) > 1 and task_type not in (None, "multi-label"):
            raise UserError(
                f"--label-columns names {len(names)} columns, but {task_type} reads only one."
            )
        return tuple(map(table.resolve_column_name, names))
    texts = resolve_existing_names(table, text_columns)
    columns = [name for name in table.columns if name not in texts or _is_named(name, "label")]
    candidates = _find_named_columns(columns, task_type)
    if task_type is None and not candidates:
        candidates = _find_named_columns(columns, "tagging")
        candidates += filter_by_names(columns, SCORE_COLUMN_NAMES)
        if len(candidates) == 1 and infer_task_type(table, candidates) == "classification":
            alternative: TaskType = (
                "regression" if _is_named(candidates[0], *SCORE_COLUMN_NAMES) else "multi-label"
            )
            content = "a few distinct values"
            raise build_task_error(table, candidates[0], content, "classification", alternative)
    has_list_column = any(_is_named(name, "label", "labels", TAG_COLUMN) for name in candidates)
    if (task_type is None and not candidates) or (
        task_type == "multi-label" and not has_list_column
    ):
        binary_columns = _find_binary_columns(table, columns)
        if len(binary_columns) > 1:
            log_info(f"{table.path}: reading 0/1 labels from {', '.join(binary_columns)}.")
            return tuple(binary_columns)
    if len(candidates) != 1:
        raise UserError(
            f"Cannot infer the label column of {table.path}. {describe_columns(table.columns)} "
            "Select it with --label-columns."
        )
    return (candidates[0],)


def match_label_columns(
    table: Table, expected: Sequence[str], task_type: TaskType | None = None
) -> tuple[str, ...]:
    """Return the columns of `table` that correspond to the training file's `expected` columns."""
    is_standard = len(expected) == 1 and _find_named_columns(expected, task_type)
    if is_standard and not table.has_column(expected[0]):
        return choose_label_columns(table, task_type=task_type)
    return tuple(map(table.resolve_column_name, expected))


def match_multi_label_columns(
    table: Table, labels: Sequence[str], expected: Sequence[str]
) -> tuple[str, ...]:
    """Return the 0/1 columns named like `labels`, in that order, or else a column of lists."""
    if len(labels) > 1 and all(map(table.has_column, labels)):
        selected = tuple(map(table.resolve_column_name, labels))
        if unused := _find_binary_columns(table, [c for c in table.columns if c not in selected]):
            log_info(f"{table.path}: ignored 0/1 columns not in the model: {', '.join(unused)}.")
        return selected
    if len(expected) == 1 and table.has_column(expected[0]):
        return (table.resolve_column_name(expected[0]),)
    has_list_column = filter_by_names(table.columns, ("label", "labels", TAG_COLUMN))
    if not has_list_column and any(map(table.has_column, labels)):
        return tuple(map(table.resolve_column_name, labels))  # The error names the absent column.
    return choose_label_columns(table, task_type="multi-label")


def _is_named(column: str, *names: str) -> bool:
    return normalize_name(column) in names


def _find_named_columns(columns: Sequence[str], task_type: TaskType | None) -> list[str]:
    matches = (filter_by_names(columns, names) for names in NAME_GROUPS[task_type])
    return next(filter(None, matches), [])


def _find_binary_columns(table: Table, columns: Sequence[str]) -> list[str]:
    def is_binary(name: str) -> bool:
        key_counts: Counter[str] = Counter()
        for cell, count in Counter(table.cells[name]).items():
            if not may_mark_missing_label(key := normalize_label(cell[:20])):
                key_counts[key] += count
        binary_count = sum(key_counts[key] for key in (*NEGATIVE_LABELS, *POSITIVE_LABELS))
        return binary_count >= MIN_BINARY_FRACTION * key_counts.total() > 0

    return [name for name in columns if not _is_named(name, *ID_COLUMN_NAMES) and is_binary(name)]
