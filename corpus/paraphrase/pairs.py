"""Sentence pairs labeled 1 (duplicate) or 0."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike
from electra_jax.corpus.files.columns import LABEL_COLUMN_NAMES, describe_columns, filter_by_names
from electra_jax.corpus.files.examples import Examples, read_examples
from electra_jax.corpus.files.label_columns import choose_label_columns
from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.corpus.files.lines import format_line_numbers

FINAL_PUNCTUATION = "?.!？。！ "
LABELS_BY_NAME = {
    **dict.fromkeys(["1", "true", "yes", "duplicate", "paraphrase"], 1),
    **dict.fromkeys(["0", "false", "no", "not_duplicate", "not_paraphrase"], 0),
}


class Pair(NamedTuple):
    s1: str
    s2: str
    label: int

    @property
    def texts(self) -> tuple[str, str]:
        return self.s1, self.s2


PairKey = tuple[str, str]


def normalize_question(text: str) -> str:
    """Normalize the case, whitespace, Unicode form and final punctuation of `text`."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).rstrip(FINAL_PUNCTUATION)


def normalize_pair(pair: Pair) -> PairKey:
    """Return the normalized texts of `pair` in sorted order, as a key for comparing pairs."""
    first, second = normalize_question(pair.s1), normalize_question(pair.s2)
    return (first, second) if first <= second else (second, first)


def read_pairs(
    path: PathLike, text_columns: Sequence[str] = (), label_columns: Sequence[str] = ()
) -> list[Pair]:
    """Read the table of pairs at `path`. If it has no label column, every pair is labeled 1."""
    examples = read_examples(path, text_columns, label_columns, labeled=False)
    if len(examples.text_columns) != 2:
        raise UserError(
            f"{path} must have two texts per row. {describe_columns(examples.table.columns)} "
            "Select two with --text-columns, or name them s1 and s2."
        )
    if examples.table.has_column("source_row") and examples.table.has_column("operations"):
        raise UserError(f"{path} is already augmented. Pass the original file.")
    if not label_columns and not _may_have_labels(examples):
        log_info(f"{path} has no label column, so every pair counts as a duplicate.")
        return [Pair(s1, s2, 1) for s1, s2 in examples.texts]
    (column,) = choose_label_columns(
        examples.table, label_columns, examples.text_columns, "classification"
    )
    pairs, unlabeled_lines = [], []
    labels = examples.table.get_column(column)
    for (s1, s2), label, line in zip(examples.texts, labels, examples.lines, strict=True):
        if (key := normalize_label(label)) in LABELS_BY_NAME:
            pairs.append(Pair(s1, s2, LABELS_BY_NAME[key]))
        elif not key:
            unlabeled_lines.append(line)
        else:
            raise UserError(
                f"{path}, line {line}, has the label {label!r}. "
                "Write 1 for a duplicate and 0 for any other pair."
            )
    if not pairs:
        raise UserError(f"The column {column!r} of {path} is empty. Fill it with 1 and 0.")
    if unlabeled_lines:
        lines = format_line_numbers(unlabeled_lines)
        log_info(f"{path}: skipped {len(unlabeled_lines):,} row(s) with no label ({lines}).")
    return pairs


def _may_have_labels(examples: Examples) -> bool:
    """Accept any low-cardinality column, because undetected labels would all become 1."""
    names = [name for name in examples.table.columns if name not in examples.text_columns]
    value_sets = ({*map(normalize_label, examples.table.get_column(name))} - {""} for name in names)
    return bool(filter_by_names(names, ["label", *LABEL_COLUMN_NAMES])) or any(
        (values and values <= LABELS_BY_NAME.keys()) or 1 < len(values) <= len(examples) ** 0.5
        for values in value_sets
    )
