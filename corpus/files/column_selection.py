"""Select the text and label columns of a table."""

import re
from collections.abc import Sequence

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.corpus.files.columns import (
    LABEL_COLUMN_NAMES,
    PAIR_COLUMN_NAMES,
    TEXT_COLUMN_NAMES,
    WORD_COLUMN_NAMES,
    describe_columns,
    filter_by_names,
    normalize_name,
)
from electra_jax.corpus.files.conll import resolve_field_name
from electra_jax.corpus.files.tables import Table
from electra_jax.corpus.sentences import has_sentence_end

# Three words, or a phrase in a script without spaces.
PHRASE = re.compile(r"[^\W\d]\S*+\s+\S++\s+\S*[^\W\d]|[^\x00-\u0dff]{6}")
LETTER = re.compile(r"[^\W\d_]")
# These match the result of `normalize_name`. SNLI and MNLI have a parse tree of each sentence.
NON_TEXT_NAME = re.compile(
    "id|label(text|name)?|prediction|operations|authors?|user(name)?|publisher|date|location|"
    "sentence[12](binary)?parse"
)
# Such a column contains either a few recurring names or, as in `source` and `target`, sentences.
CATEGORY_NAMES = ("source", *LABEL_COLUMN_NAMES)
MAX_CATEGORY_LENGTH = 60
# Such a column is a text even if its values are single words.
PAIR_MEMBER_NAMES = frozenset(
    {"query", "answer", "aspect", "reply", "claim"}.union(*PAIR_COLUMN_NAMES)
)
MIN_PHRASE_FRACTION_TO_SELECT, MIN_PHRASE_FRACTION_TO_REPORT = 0.5, 0.25


def choose_text_columns(
    table: Table, requested: Sequence[str] = (), label_columns: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return the `requested` columns, or those with standard names, or the only ones with text.

    Without `requested`, raise `UserError` if any other column contains sentences.
    """
    labels = resolve_existing_names(table, label_columns)
    if requested:
        selected = tuple(map(table.resolve_column_name, split_names(table, requested)))
        if len(selected) > 2 or len({*selected} - labels) < len(selected):
            raise UserError("--text-columns takes one column or two, none of them a label column.")
        return selected
    columns = [name for name in table.columns if name not in labels]
    candidates = [name for name in columns if _may_contain_text(table, name)]
    selected = _find_standard_text_columns(columns)
    if not selected and not filter_by_names(columns, TEXT_COLUMN_NAMES):
        selected = _find_phrase_columns(table, candidates, MIN_PHRASE_FRACTION_TO_SELECT)
        selected = selected or (tuple(candidates) if len(candidates) == 1 else ())
        if len(selected) in (1, 2):
            log_info(f"{table.path}: reading the text from {quote_names(selected)}.")
    if len(selected) not in (1, 2):
        raise UserError(
            f"Cannot infer the text columns of {table.path}. {describe_columns(table.columns)} "
            "Select one or two with --text-columns."
        )
    unused = [name for name in candidates if name not in selected]
    if ignored := _find_phrase_columns(table, unused, MIN_PHRASE_FRACTION_TO_REPORT):
        alternative = sorted((selected[0], ignored[0]), key=columns.index)
        raise UserError(
            f"{table.path} has text in {quote_names(ignored)} as well as in "
            f"{quote_names(selected)}. Select one column or two, as in "
            f"--text-columns {','.join(selected)} or --text-columns {','.join(alternative)}."
        )
    return selected


def match_text_columns(
    table: Table, expected: Sequence[str], is_explicit: bool, label_columns: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return the columns of `table` that correspond to the training file's `expected` columns.

    With `is_explicit`, --text-columns named them, and only standard names have equivalents.
    """
    has_expected = all(map(table.has_column, expected))
    standard_columns = _find_standard_text_columns(table.columns)
    has_equivalents = _find_standard_text_columns(expected) == tuple(expected)
    if is_explicit and (has_expected or not has_equivalents):
        return tuple(map(table.resolve_column_name, expected))
    if has_expected:
        selected = tuple(map(table.resolve_column_name, expected))
        # `text` alone must not be read from a file of `text` and `text_pair`.
        selected = standard_columns if set(selected) < set(standard_columns) else selected
    else:
        selected = choose_text_columns(table, (), label_columns)
    return require_same_count(table, selected, expected)


def require_same_count(
    table: Table, selected: tuple[str, ...], expected: Sequence[str]
) -> tuple[str, ...]:
    """Return `selected`, or raise `UserError` if its length differs from that of `expected`."""
    if len(selected) != len(expected):
        raise UserError(
            f"The model reads {quote_names(expected)}, but {table.path} has "
            f"{quote_names(selected)}. Select the columns with --text-columns."
        )
    return selected


def choose_word_column(
    table: Table, requested: Sequence[str] = (), label_columns: Sequence[str] = ()
) -> str:
    """Return the column of words to tag: `requested`, or `tokens` or `words`, or the text."""
    names = [resolve_field_name(table.columns, name) for name in split_names(table, requested)]
    columns = [name for name in table.columns if name not in label_columns]
    names = names or filter_by_names(columns, WORD_COLUMN_NAMES)[:1]
    selected = choose_text_columns(table, names, label_columns)
    if len(selected) != 1:
        raise UserError(
            f"Tagging reads one column of words, but {table.path} has {quote_names(selected)}. "
            "Select one with --text-columns."
        )
    return selected[0]


def quote_names(names: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(map(repr, names))


def _find_standard_text_columns(columns: Sequence[str]) -> tuple[str, ...]:
    for pair in PAIR_COLUMN_NAMES:
        if len(pair_columns := filter_by_names(columns, pair)) == 2:
            return tuple(pair_columns)
    names = filter_by_names(columns, TEXT_COLUMN_NAMES)
    keys = list(map(normalize_name, names))
    is_unambiguous = len(keys) == 1 or keys.count("text") == 1
    return (names[0],) if is_unambiguous else ()


def _may_contain_text(table: Table, name: str) -> bool:
    if NON_TEXT_NAME.fullmatch(normalize_name(name)):
        return False
    if normalize_name(name) in CATEGORY_NAMES and _has_recurring_names(table.cells[name]):
        return False
    return any(map(_contains_string, table.get_values(name)))


def _has_recurring_names(cells: Sequence[str]) -> bool:
    values = set(cells)
    return 2 * len(values) <= len(cells) and all(
        len(value) <= MAX_CATEGORY_LENGTH and not has_sentence_end(value) for value in values
    )


def _contains_string(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_contains_string, value))
    return isinstance(value, str | bytes)


def _find_phrase_columns(
    table: Table, columns: Sequence[str], min_fraction: float
) -> tuple[str, ...]:
    def has_phrases(name: str) -> bool:
        sample = table.cells[name][:: len(table) // 200 + 1]
        pattern = LETTER if normalize_name(name) in PAIR_MEMBER_NAMES else PHRASE
        return sum(bool(pattern.search(cell[:200])) for cell in sample) > min_fraction * len(sample)

    return tuple(filter(has_phrases, columns))


def resolve_existing_names(table: Table, names: Sequence[str]) -> set[str]:
    return set(map(table.resolve_column_name, filter(table.has_column, split_names(table, names))))


def split_names(table: Table, names: Sequence[str]) -> list[str]:
    """Split each of `names` that is not a column of `table` at its commas."""
    items = [names] if isinstance(names, str) and names else names
    return [
        name for item in items for name in ([item] if table.has_column(item) else item.split(","))
    ]
