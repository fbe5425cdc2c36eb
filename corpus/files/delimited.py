"""Read the rows of CSV, TSV and similar files, and report every malformed row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.corpus.files.dialects import (
    Dialect,
    ParsedRow,
    count_nonempty,
    detect_dialect,
    detect_text_file_dialect,
)
from electra_jax.corpus.files.lines import (
    MAX_RECORD_LENGTH,
    format_line_numbers,
    get_extension,
    read_lines,
)

TEXT_EXTENSIONS = (".txt", ".text")
QUOTED_CELL = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')


@dataclass
class _RowErrors:
    """The line numbers of the rows that do not conform to a dialect."""

    too_short: list[int] = field(default_factory=list)
    too_long: list[int] = field(default_factory=list)
    misquoted: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.too_short) + len(self.too_long) + len(self.misquoted)


def read_delimited(
    file: Path, head: list[str], keep_empty_rows: bool = False
) -> Iterator[tuple[int, dict[str, str]]]:
    """Validate all of `file`, then yield each row with the number of its first line."""
    is_text_file = get_extension(file) in TEXT_EXTENSIONS
    dialect = detect_text_file_dialect(head) if is_text_file else detect_dialect(head)
    dialect, errors = (
        _refine_dialect(file, dialect) if dialect.is_quoted else (dialect, _RowErrors())
    )
    _report_errors(file, dialect, errors)
    columns, header = _deduplicate_names(dialect.header), list(dialect.header)
    padding, repeated_header_lines = [""] * len(columns), []
    rows = dialect.parse_rows(read_lines(file), [], keep_empty_rows)
    for line_number, cells in _skip_blank_lines(rows, len(columns)) if keep_empty_rows else rows:
        if len(columns) == 1 and not dialect.is_quoted:
            cells = [dialect.separator.join(cells)]
        if cells[1:] == header[1:] != [] and any(header) and cells[0].strip('\ufeff"') == header[0]:
            repeated_header_lines.append(line_number)
        else:
            yield line_number, dict(zip(columns, cells + padding, strict=False))
    if repeated_header_lines:
        location = format_line_numbers(repeated_header_lines)
        log_info(f"{file}: skipped the repeated header on {location}.")


def _skip_blank_lines(rows: Iterator[ParsedRow], column_count: int) -> Iterator[ParsedRow]:
    """Drop blank lines, except between the rows of a single column, where each is an empty cell."""
    pending_lines = range(0)
    has_started = False
    for line_number, cells in rows:
        if count_nonempty(cells) or len(cells) >= min(column_count, 2):
            yield from ((blank_line, [""]) for blank_line in pending_lines)
            yield line_number, cells
            pending_lines, has_started = range(0), True
        elif column_count == 1 and has_started:
            pending_lines = range(pending_lines.start or line_number, line_number + 1)


def _refine_dialect(file: Path, dialect: Dialect) -> tuple[Dialect, _RowErrors]:
    """Decide whether quotes delimit cells, as in CSV, or are literal, as in GLUE's files.

    One unbalanced quote on any line merges the rows after it, so all of `file` is scanned.
    """
    errors, unquoted = _find_errors(file, dialect), replace(dialect, is_quoted=False)
    if len(dialect.header) == 1 and (errors.too_long or (errors and not dialect.header[0])):
        tab_separated = replace(dialect, separator="\t")
        is_literal = _find_errors(file, tab_separated) or _has_literal_quotes(file, "\t")
        return unquoted if is_literal else tab_separated, _RowErrors()
    if errors.too_short and dialect.split_at_bare_cr:
        joined = replace(dialect, split_at_bare_cr=False)
        if not _find_errors(file, joined):
            return joined, _RowErrors()
    is_tsv = dialect.separator == "\t"
    if errors.too_long and is_tsv and not any(dialect.header):
        width = max(len(cells) for _, cells in unquoted.parse_rows(read_lines(file), []))
        if width > len(dialect.header):
            return _refine_dialect(file, replace(dialect, header=("",) * width))
    if (errors or is_tsv) and _has_literal_quotes(file, dialect.separator):
        unquoted_errors = _find_errors(file, unquoted)
        # TSV rarely needs quoting, so there the unquoted dialect also wins a tie.
        if len(unquoted_errors) < len(errors) + is_tsv:
            return unquoted, unquoted_errors
    return dialect, errors


def _has_literal_quotes(file: Path, separator: str) -> bool:
    """Return whether more cells have invalid CSV quoting than have validly escaped quotes."""
    balance = 0
    for line in read_lines(file):
        for cell in line.rstrip("\r\n").split(separator) if '"' in line else ():
            balance += -('"' in cell[1:-1]) if QUOTED_CELL.fullmatch(cell) else '"' in cell
    return balance > 0


def _find_errors(file: Path, dialect: Dialect) -> _RowErrors:
    errors, width = _RowErrors(), len(dialect.header)
    for line_number, cells in dialect.parse_rows(read_lines(file), errors.misquoted):
        if len(cells) < width:
            errors.too_short.append(line_number)
        elif len(cells) > width and count_nonempty(cells[width:]):
            errors.too_long.append(line_number)
    return errors


def _report_errors(file: Path, dialect: Dialect, errors: _RowErrors) -> None:
    width = len(dialect.header)
    if errors.misquoted:
        raise UserError(
            f"{file}, {format_line_numbers(errors.misquoted)}: a quoted cell is not closed, "
            f"contains an unescaped quote, or exceeds {MAX_RECORD_LENGTH:,} characters. "
            'Inside quotes, write a quote as "".'
        )
    if errors.too_long:
        raise UserError(
            f"{file}, {format_line_numbers(errors.too_long)}: {len(errors.too_long):,} row(s) have "
            f"more than {width} cells. Quote each cell that contains {dialect.separator!r}."
        )
    if dialect.title_lines:
        log_info(f"{file}: skipped {format_line_numbers(dialect.title_lines)} above the table.")
    if width > 1 and not any(dialect.header):
        log_info(f"{file}: no header was detected, so the columns are numbered from 1.")
    # Some programs end the header with a separator, or omit a row's trailing empty cells.
    if errors.too_short and (dialect.header[-1] or not any(dialect.header)):
        log_info(
            f"{file}: {len(errors.too_short):,} row(s) have fewer than {width} cells, and are "
            f"padded with empty cells ({format_line_numbers(errors.too_short)})."
        )


def _deduplicate_names(header: Sequence[str]) -> list[str]:
    """Replace an empty name by its column number, and append that number to a duplicate."""
    columns: dict[str, None] = {}
    for column_number, cell in enumerate(header, 1):
        name = cell.strip() or str(column_number)
        while name in columns:
            name = f"{name} ({column_number})"
        columns[name] = None
    return list(columns)
