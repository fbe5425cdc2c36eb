"""The texts to run a model on, from a table or from Python values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import regex

from electra_jax.common.errors import UserError
from electra_jax.corpus.files import column_selection
from electra_jax.corpus.files.in_memory import Data, open_as_file, to_records
from electra_jax.corpus.files.list_values import get_word_lists
from electra_jax.corpus.files.tables import Table, stream_table
from electra_jax.tasks.finetuning.task import Task

# A word may contain hyphens, apostrophes and a number's separators. Other symbols stand alone.
WORD_OR_SYMBOL = regex.compile(r"\w+(?:(?:[-'’]|(?<=\d)[.,:](?=\d))\w+)*|\X")


def select_text_columns(table: Table, task: Task, requested: str | None) -> tuple[str, ...]:
    if task.is_token_level:
        stored = list(filter(table.has_column, task.text_columns))
        return (column_selection.choose_word_column(table, [requested] if requested else stored),)
    if task.text_columns and not requested:
        return column_selection.match_text_columns(table, task.text_columns, is_explicit=False)
    columns = column_selection.choose_text_columns(table, requested or ())
    return column_selection.require_same_count(table, columns, task.text_columns or columns)


def read_texts(table: Table, task: Task, columns: Sequence[str]) -> list[tuple[str, ...]]:
    """Return each row's texts or words. A row with an empty text gives an empty tuple."""
    if task.is_token_level:
        (column,) = columns
        # A column that the model was trained on, or that is named for words, is already tokenized.
        is_tokenized = column in task.text_columns or column in column_selection.WORD_COLUMN_NAMES
        split = str.split if is_tokenized else split_into_words
        return get_word_lists(table, column) or [tuple(split(cell)) for cell in table.cells[column]]
    rows = zip(*(map(str.strip, table.get_column(name)) for name in columns), strict=True)
    return [texts if all(texts) else () for texts in rows]


def parse_texts(data: Data, task: Task) -> list[tuple[str, ...]]:
    """Return the examples in a string, in an iterable of examples, or in an in-memory table."""
    items: Any = [data] if isinstance(data, str) else data
    items = list(items) if isinstance(items, Iterable) and iter(items) is items else items
    records = to_records(items)
    # Iterating over a mapping that is no table would give its keys.
    if records is None and (isinstance(items, Mapping) or not isinstance(items, Iterable)):
        raise UserError(
            "texts must be a string, a list of examples or an in-memory table, not this "
            f"{type(data).__name__}. Put a single row in a list."
        )
    if not records:
        return [] if records == [] else [_parse_example(i, x, task) for i, x in enumerate(items)]
    with open_as_file(records, "input") as file:
        table = next(stream_table(file, None, keep_empty_rows=True, is_tagging=task.is_token_level))
    texts = read_texts(table, task, select_text_columns(table, task, None))
    if () in texts:
        raise UserError(f"Row {texts.index(()) + 1} of the input has an empty text. Remove it.")
    return texts


def split_into_words(text: str) -> list[str]:
    return [word for chunk in text.split() for word in WORD_OR_SYMBOL.findall(chunk)]


def _parse_example(index: int, item: object, task: Task) -> tuple[str, ...]:
    if task.is_token_level and isinstance(item, str):
        item = split_into_words(item)
    example = tuple(item) if isinstance(item, tuple | list | np.ndarray) else (item,)
    has_valid_length = len(example) > 0 if task.is_token_level else len(example) in (1, 2)
    if not has_valid_length or not all(isinstance(text, str) for text in example):
        expected = (
            "a text or a list of words" if task.is_token_level else "a string or a pair of strings"
        )
        raise UserError(f"texts[{index}] must be {expected}, not {item!r:.80}.")
    return tuple(map(str, example))
