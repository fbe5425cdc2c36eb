"""Read CoNLL and CoNLL-U files: one token per line, and blank lines between sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from statistics import fmean

from electra_jax.common.errors import UserError
from electra_jax.corpus.files.columns import (
    TAG_COLUMN_NAMES,
    WORD_COLUMN_NAMES,
    is_standard_name,
    normalize_name,
)
from electra_jax.corpus.files.lines import get_extension, read_head, read_lines
from electra_jax.corpus.files.records import NumberedRecords, is_json, is_parquet

CONLL_EXTENSIONS = (".conll", ".conllu", ".iob", ".iob2", ".bio")
WORD_COLUMN, TAG_COLUMN = "tokens", "tags"
CONLLU_COLUMNS = (
    *("index", WORD_COLUMN, "lemma", TAG_COLUMN, "xpos"),
    *("feats", "head", "deprel", "deps", "misc"),
)
BIO_TAG = re.compile(r"O|[BIESLU]-\S+")
METADATA_COMMENT = re.compile(r"# ?(id \S+\s|[\w.]+( id)? = |newdoc\b|newpar\b)")
FINAL_WORD = re.compile(r"\w\w[.?!]$")
CELL_SEPARATOR = re.compile(r"[,;|]")
RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
MIN_MATCHING_FRACTION = 0.9
MIN_SENTENCE_COUNT, MIN_MEAN_SENTENCE_LENGTH = 3, 3
MAX_MEAN_WORD_LENGTH = 12

type _Sentence = list[tuple[int, list[str]]]
"""The line number and the fields of each token."""


@dataclass(frozen=True)
class ConllLayout:
    separator: str
    columns: tuple[str, ...]
    """The name of each field, in the order of the file."""


def detect_conll_layout(file: Path, is_tagging: bool | None = None) -> ConllLayout | None:
    """Return the layout of `file`, or None if it is not CoNLL.

    If `is_tagging` is True, a file of few sentences qualifies. If False, only the extension counts.
    """
    has_extension = get_extension(file) in CONLL_EXTENSIONS
    if is_parquet(file) or (is_tagging is False and not has_extension):
        return None
    if is_json(file, head := read_head(file)):
        return None
    lines = [line for line in head if line.strip() and not line.startswith(("# ", "-DOCSTART-"))]
    separator = "\t" if 2 * sum("\t" in line.strip() for line in lines) > len(lines) else " "
    field_counts = Counter(len(_split_fields(line, separator)) for line in lines)
    # The largest count wins a tie, because a field is more often missing than added.
    field_count = max(field_counts, key=lambda count: (field_counts[count], count), default=1)
    sentences = [
        [fields for _, fields in sentence]
        for sentence in _parse_sentences(head, separator, field_count)
    ]
    if not has_extension and not _resembles_conll(sentences, separator, field_count, is_tagging):
        return None
    return ConllLayout(separator, _name_columns(sentences, field_count))


def read_conll(file: Path, layout: ConllLayout) -> NumberedRecords:
    """Yield one record for each sentence, with a list for each field, and its first line number."""
    field_count = len(layout.columns)
    for sentence in _parse_sentences(read_lines(file), layout.separator, field_count):
        for line_number, fields in sentence:
            if len(fields) != field_count:
                raise UserError(
                    f"{file}, line {line_number}, has {len(fields)} field(s), but the other token "
                    f"lines have {field_count}: {' '.join(fields)[:80]!r}. Give each token all of "
                    "its fields. If a word contains a space, separate all fields with tabs."
                )
        tokens = [fields for _, fields in sentence]
        if layout.columns == CONLLU_COLUMNS:
            tokens = [fields for fields in tokens if not RANGE_OR_EMPTY_NODE.fullmatch(fields[0])]
        if tokens:
            columns = map(list, zip(*tokens, strict=True))
            yield sentence[0][0], dict(zip(layout.columns, columns, strict=True))


def resolve_field_name(columns: Sequence[str], name: str) -> str:
    """Return the column of a CoNLL table for a field's number or CoNLL-U name, or else `name`."""
    if name in columns or WORD_COLUMN not in columns:
        return name
    if name.isdecimal() and 1 <= int(name) <= len(columns):
        return columns[int(name) - 1]
    aliases = {"form": WORD_COLUMN, "upos": TAG_COLUMN} if tuple(columns) == CONLLU_COLUMNS else {}
    return aliases.get(normalize_name(name), name)


def are_bio_tags(tags: Iterable[str]) -> bool:
    distinct_tags = set(tags)
    return {"O"} < distinct_tags and all(map(BIO_TAG.fullmatch, distinct_tags))


def _split_fields(line: str, separator: str) -> list[str]:
    # `str.split()` would also split at a no-break space, which can be part of a word.
    fields = line.split("\t") if separator == "\t" else line.replace("\t", " ").split(" ")
    return [stripped for field in fields if (stripped := field.strip(" \r\n"))]


def _parse_sentences(lines: Iterable[str], separator: str, field_count: int) -> Iterator[_Sentence]:
    """Yield the sentences of `lines`, without comments, document markers and a header."""

    def is_boundary(numbered_line: tuple[int, str]) -> bool:
        return not numbered_line[1].strip() or numbered_line[1].startswith("-DOCSTART-")

    def is_comment(line: str, fields: list[str]) -> bool:
        # A token can be `#` or a hashtag, and then has as many fields as any other token.
        has_prefix = line.startswith("#" if field_count == len(CONLLU_COLUMNS) else "# ")
        return bool(METADATA_COMMENT.match(line)) or (has_prefix and len(fields) != field_count)

    is_first = True
    for is_separator, group in groupby(enumerate(lines, 1), is_boundary):
        sentence: _Sentence = []
        for line_number, line in () if is_separator else group:
            fields = _split_fields(line, separator)
            if sentence or not (is_comment(line, fields) or (is_first and _is_header(fields))):
                sentence.append((line_number, fields))
        if sentence:
            is_first = False
            yield sentence


def _is_header(fields: Sequence[str]) -> bool:
    first, last = (f"{normalize_name(fields[index]).removesuffix('s')}s" for index in (0, -1))
    return first in WORD_COLUMN_NAMES and last in (*TAG_COLUMN_NAMES, "labels")


def _resembles_conll(
    sentences: list[list[list[str]]], separator: str, field_count: int, is_tagging: bool | None
) -> bool:
    tokens = [fields for fields in chain.from_iterable(sentences) if len(fields) == field_count]
    if not tokens:
        return False
    has_indices = _has_indices(sentences)
    if has_indices and field_count == len(CONLLU_COLUMNS) and all("_" in f for f in tokens):
        return True
    # A word can be "Text", so the first field counts only in the first line of a single column.
    header_fields = [field for sentence in sentences[:2] for field in sentence[0][1:]]
    has_table_header = any(map(is_standard_name, header_fields or sentences[0][0]))
    is_prose = fmean(bool(FINAL_WORD.search(fields[-1])) for fields in tokens) > 0.5
    has_delimited_cells = fmean(bool(CELL_SEPARATOR.search(" ".join(f))) for f in tokens) > 0.9
    words = [fields[int(has_indices and field_count > 2)] for fields in tokens]
    if (
        has_table_header
        or is_prose
        or (has_delimited_cells and separator == " ")
        or fmean(" " not in word for word in words) < 2 / 3
        or fmean(map(len, words)) > MAX_MEAN_WORD_LENGTH
    ):
        return False
    line_count = sum(map(len, sentences))
    has_bio_tags = field_count > 1 and are_bio_tags(fields[-1] for fields in tokens)
    if has_bio_tags and 2 * len(tokens) > line_count:
        return True
    if len(tokens) <= MIN_MATCHING_FRACTION * line_count:
        return False
    if is_tagging:
        # Without a blank line, space-separated lines are more likely to be plain sentences.
        has_boundaries = len(sentences) > 1 and line_count > len(sentences)
        return has_boundaries or (separator == "\t" and len({f[-1] for f in tokens}) < len(tokens))
    return len(sentences) >= MIN_SENTENCE_COUNT and line_count >= MIN_MEAN_SENTENCE_LENGTH * len(
        sentences
    )


def _has_indices(sentences: list[list[list[str]]]) -> bool:
    """Return whether the first field numbers the tokens of each sentence."""
    first_fields = [
        [fields[0] for fields in sentence if not RANGE_OR_EMPTY_NODE.fullmatch(fields[0])]
        for sentence in sentences
    ]
    is_numbered = [
        any(values == [str(start + index) for index in range(len(values))] for start in (0, 1))
        for values in first_fields
    ]
    return 2 * sum(is_numbered) > len(is_numbered)


def _name_columns(sentences: list[list[list[str]]], field_count: int) -> tuple[str, ...]:
    has_indices = field_count > 1 and _has_indices(sentences)
    if has_indices and field_count == len(CONLLU_COLUMNS):
        return CONLLU_COLUMNS
    tag_index = field_count - 1
    if has_indices:
        # Universal NER and GermEval have further fields after the entity tags.
        tokens = [fields for fields in chain.from_iterable(sentences) if len(fields) == field_count]
        bio_indices = (i for i in range(2, field_count) if are_bio_tags(f[i] for f in tokens))
        tag_index = next(bio_indices, tag_index)
    names = {tag_index: TAG_COLUMN} | {int(has_indices): WORD_COLUMN}
    return tuple(names.get(index, str(index + 1)) for index in range(field_count))
