"""Detect the separator and the header of a delimited file from its first lines.

The csv module does the parsing. Its `Sniffer` is not used: it splits a single column of sentences
at their commas, and does not locate a header below a title.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from electra_jax.corpus.files.columns import is_standard_name
from electra_jax.corpus.files.lines import MAX_RECORD_LENGTH

SEPARATORS = "\t,;|"
SAMPLE_ROW_COUNT = 200
MAX_TITLE_ROWS = 20
# The consistency that a candidate needs if its header has no standard column name.
MIN_CONSISTENCY = 0.7
NUMBER_OR_SENTENCE = re.compile(r"-?[\d.]+|https?://.*|(\S+\s+){6}.*|.* .*[.?!]", re.DOTALL)

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_LENGTH))

ParsedRow = tuple[int, list[str]]
"""The number of a row's first line, and its cells."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: tuple[str, ...] = ()
    """One name for each column. All are empty if the file has no header."""
    skipped_line_count: int = 0
    title_lines: tuple[int, ...] = ()
    """The numbers of the non-empty lines above the table."""
    is_quoted: bool = True
    skip_initial_space: bool = False
    split_at_bare_cr: bool = True
    """Whether a CR without an LF ends a row. pandas does not quote a cell that contains one."""

    def parse_rows(
        self, lines: Iterable[str], misquoted_lines: list[int], keep_empty_rows: bool = False
    ) -> Iterator[ParsedRow]:
        """Yield the rows of `lines`, and append the invalid rows' numbers to `misquoted_lines`."""
        lines = islice(lines, self.skipped_line_count, None)
        reader = csv.reader(
            lines if self.split_at_bare_cr else _join_at_bare_cr(lines),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=self.skip_initial_space,
            strict=True,
        )
        while True:
            line_number = self.skipped_line_count + reader.line_num + 1
            try:
                if any(map(str.strip, cells := next(reader))) or keep_empty_rows:
                    yield line_number, cells
            except csv.Error:
                misquoted_lines.append(line_number)
            except StopIteration:
                return


class _DialectCandidate(NamedTuple):
    dialect: Dialect
    has_standard_names: bool = False
    consistency: float = 0.0
    """The fraction of rows with as many cells as the header. A title counts as 1/4 of a row."""

    @property
    def score(self) -> float:
        return self.consistency + self.has_standard_names * (1 - MIN_CONSISTENCY)


def detect_dialect(head: list[str]) -> Dialect:
    """Return the best-scoring dialect for the lines `head`, or else a single-column dialect."""
    samples = {separator: _sample_rows(head, separator) for separator in SEPARATORS}
    candidates = filter(None, map(_build_candidate, samples, samples.values()))
    dialect, has_standard_names, consistency = max(
        candidates, key=lambda candidate: candidate.score, default=_DialectCandidate(Dialect(","))
    )
    min_consistency_below_title = MIN_CONSISTENCY / (1 if dialect.skip_initial_space else 2)
    if has_standard_names and (
        not dialect.title_lines or consistency > min_consistency_below_title
    ):
        return dialect
    rows = samples[","]
    for index, (line_number, cells) in enumerate(rows[:3]):
        name = "".join(cells)
        if is_standard_name(name) and (index == 0 or consistency < MIN_CONSISTENCY):
            return Dialect(",", (name,), line_number, tuple(number for number, _ in rows[:index]))
    if consistency >= MIN_CONSISTENCY:
        return dialect
    for line_number, cells in rows[:1]:
        if len(cells) == 1 and not _is_data_row(cells, []):
            return Dialect(",", tuple(cells), line_number)
    return Dialect(",", ("",))


def detect_text_file_dialect(head: list[str]) -> Dialect:
    """Return the dialect of a .txt file: one text per line, unless it is unambiguously a table.

    Commas, semicolons and quotes occur in sentences, so only tabs or a header indicate a table.
    """
    dialect = detect_dialect(head)
    has_header = sum(map(is_standard_name, dialect.header)) > 1 or (
        any(dialect.header)
        and not (dialect.skip_initial_space or dialect.title_lines)
        and all(name.isidentifier() for name in dialect.header if name)
    )
    if len(dialect.header) > 1 and (dialect.separator == "\t" or has_header):
        return dialect
    for line_number, cells in _sample_rows(head, "\t")[:1]:
        if is_standard_name(name := "".join(cells)):
            return Dialect("\t", (name,), line_number, is_quoted=False)
    return Dialect("\t", ("",), is_quoted=False)


def count_nonempty(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _join_at_bare_cr(lines: Iterable[str]) -> Iterator[str]:
    parts = []
    for line in lines:
        parts.append(line.removesuffix("\r"))
        if not line.endswith("\r"):
            yield " ".join(parts)
            parts = []
    yield " ".join(parts)


def _sample_rows(head: list[str], separator: str) -> list[ParsedRow]:
    misquoted_lines: list[int] = []
    rows = list(islice(Dialect(separator).parse_rows(head, misquoted_lines), SAMPLE_ROW_COUNT))
    if misquoted_lines and (len(rows) < 3 or misquoted_lines[0] < rows[1][0]):
        unquoted_rows = Dialect(separator, is_quoted=False).parse_rows(head, [])
        return list(islice(unquoted_rows, SAMPLE_ROW_COUNT))
    return rows


def _build_candidate(separator: str, rows: list[ParsedRow]) -> _DialectCandidate | None:
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    if not widths:
        return None
    width = widths.most_common(1)[0][0]
    max_nonempty = max(count_nonempty(cells) for _, cells in rows if len(cells) == width)
    top_rows = [row for row in rows[:MAX_TITLE_ROWS] if len(row[1]) > 1 and row[1][0][:2] != "# "]
    # A title has few non-empty cells, even if a spreadsheet has padded it with separators.
    dense_rows = [
        row
        for row in top_rows
        if len(row[1]) >= width and 2 * count_nonempty(row[1]) > max_nonempty
    ]
    standard_headers = [row for row in top_rows if _is_standard_header(row, dense_rows, rows)]
    if not (standard_headers or dense_rows):
        return None
    header_line, header = (standard_headers or dense_rows)[0]
    title_lines = tuple(number for number, _ in rows if number < header_line)
    body = [cells for number, cells in rows if number > header_line]
    matching_count = sum(len(cells) == len(header) for cells in body)
    consistency = (1 + matching_count) / (1 + len(body) + len(title_lines) / 4)
    is_spaced = all(name[:1] == " " for name in header[1:] if name) and any(header[1:])
    names = tuple(name.strip(' "') for name in header)
    dialect = Dialect(separator, names, header_line, title_lines, skip_initial_space=is_spaced)
    if not standard_headers and _is_data_row(header, body):
        if (is_spaced or title_lines) and separator != "\t":
            return None  # A single column of sentences that contain the separator.
        dialect = replace(dialect, header=("",) * len(header), skipped_line_count=header_line - 1)
    return _DialectCandidate(dialect, bool(standard_headers), consistency)


def _is_standard_header(row: ParsedRow, dense_rows: list[ParsedRow], rows: list[ParsedRow]) -> bool:
    """Return whether `row` has standard column names, not only a value such as "question"."""
    line_number, cells = row
    indices = [
        index for index, cell in enumerate(cells) if len(cell) < 40 and is_standard_name(cell)
    ]
    if len(indices) != 1:
        return bool(indices)
    if _is_repeated(indices[0], cells, [other for number, other in rows if number > line_number]):
        return False
    # A row that directly follows an equally dense row is data under that header.
    return not any(
        number + "".join(previous).count("\n") == line_number - 1
        and count_nonempty(previous) >= count_nonempty(cells)
        and not previous[1].startswith(" ")
        for number, previous in dense_rows
    )


def _is_data_row(cells: list[str], body: list[list[str]]) -> bool:
    """Return whether one of `cells` is a number or a sentence, or is repeated in `body`."""
    return any(
        len(cell) > 100
        or NUMBER_OR_SENTENCE.fullmatch(cell.strip())
        or _is_repeated(index, cells, body)
        for index, cell in enumerate(cells)
        if cell.strip()
    )


def _is_repeated(index: int, cells: list[str], body: list[list[str]]) -> bool:
    """Return whether `cells[index]` occurs in its column of `body`, outside copies of `cells`."""
    other_rows = (row for row in body if [row[0].lstrip("\ufeff"), *row[1:]] != cells)
    return any(row[index : index + 1] == [cells[index]] for row in other_rows)
