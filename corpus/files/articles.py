"""Read articles and pretraining text from files and directories of any supported format."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched, islice
from pathlib import Path
from typing import Any, Literal

from electra_jax.common.errors import UserError
from electra_jax.common.file_listing import walk_tree
from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike, resolve_input, to_path_list
from electra_jax.corpus.files import columns
from electra_jax.corpus.files.dialects import detect_dialect
from electra_jax.corpus.files.html_text import parse_html, strip_html
from electra_jax.corpus.files.lines import (
    MAX_RECORD_LENGTH,
    format_line_numbers,
    get_extension,
    read_head,
    require_rereadable,
)
from electra_jax.corpus.files.prose import RawDocument, read_prose
from electra_jax.corpus.files.records import format_cell, is_json, is_parquet, read_records
from electra_jax.corpus.files.tables import write_table
from electra_jax.corpus.files.wrapping import detect_wrap_width, unwrap_lines

SUPPORTED_EXTENSION = re.compile(
    r"|\.(txt|text|raw|tokens|jsonl?|ndjson|csv|tsv|tab|parquet|pq|x?html?|xml(-p.*)?|\d+)"
)
METADATA_FILE = re.compile(r"(readme|licen[cs]e|copying|manifest|dataset_infos?)(\.\w+)?", re.I)
HTML_START = re.compile(r"\s*<(!doctype html|html[\s>])", re.I)
ARTICLE_COLUMNS = ("source", "title", "paragraphs")
COLUMN_SAMPLE_ROW_COUNT = 100
DOCUMENTS_PER_WRAP_SAMPLE = 32
MAX_ARTICLES_PER_BATCH = 50_000

type _FileFormat = Literal["table", "html", "wikipedia", "text"]


@dataclass(frozen=True)
class Article:
    source: str
    """File and line, such as "news.jsonl:12". It is unique within one `read_articles` call."""
    title: str
    paragraphs: tuple[str, ...]


def read_articles(
    paths: Sequence[PathLike], text_column: str | None = None, *, require_column: bool = True
) -> Iterator[Article]:
    """Stream the articles under `paths`, in argument order and then by file name.

    docs/formats.md lists the formats. `text_column` selects the text in tables. Without
    `require_column`, a table that lacks it falls back to the standard column names.
    """
    paths = to_path_list(paths)
    files = _list_files(paths)
    has_text = False
    for file, name in files.items():
        column = text_column if require_column or _has_column(file, text_column) else None
        for line_number, title, paragraphs in _read_documents(file, column, len(files) > 1):
            if paragraphs:
                has_text = True
                texts = tuple(map(_normalize_text, paragraphs))
                yield Article(f"{name}:{line_number}", _normalize_text(title), texts)
    if not has_text:
        raise UserError(
            f"There is no text in {', '.join(map(str, paths)) or 'the input'}. "
            "Pass text, JSONL, CSV or Parquet files, or directories of them."
        )


def write_articles(path: PathLike, articles: Iterable[Article]) -> None:
    """Write a .jsonl file from which `read_articles` returns the same titles and paragraphs."""
    rows = ((article.source, article.title, article.paragraphs) for article in articles)
    write_table(path, ARTICLE_COLUMNS, rows)


def batch_articles(articles: Iterable[Article], character_count: int) -> Iterator[list[Article]]:
    """Group `articles` into lists of about `character_count` characters."""
    batch, batch_length = [], 0
    for article in articles:
        batch.append(article)
        batch_length += sum(map(len, article.paragraphs))
        if batch_length >= character_count or len(batch) == MAX_ARTICLES_PER_BATCH:
            yield batch
            batch, batch_length = [], 0
    if batch:
        yield batch


def has_column(paths: Sequence[PathLike], text_column: str | None) -> bool:
    """Return whether any file under `paths` is a table with `text_column`."""
    return any(_has_column(file, text_column) for file in _list_files(paths, log_skipped=False))


def check_text_column(paths: Sequence[PathLike], text_column: str | None) -> None:
    """Raise `UserError` if `text_column` is set and no file under `paths` is a table."""
    files = _list_files(paths, log_skipped=False) if text_column else {}
    if text_column and all(_detect_format(file, text_column) != "table" for file in files):
        raise UserError(
            f"--text-column {text_column} has no effect: no file in "
            f"{', '.join(map(str, to_path_list(paths)))} is a table with that column. "
            "Remove the flag, or correct the column name."
        )


def _has_column(file: Path, text_column: str | None) -> bool:
    if not text_column or _detect_format(file, text_column) != "table":
        return False
    records = islice(read_records(file), COLUMN_SAMPLE_ROW_COUNT)
    return any(columns.match_columns(record, text_column) for _, record in records)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\xa0", " "))


def _list_files(paths: Sequence[PathLike], log_skipped: bool = True) -> dict[Path, str]:
    """Map each distinct file under `paths` to a unique name that is relative to its argument."""
    files: dict[Path, tuple[Path, str]] = {}
    name_counts: Counter[str] = Counter()
    for root in map(resolve_input, to_path_list(paths)):
        for file in _list_supported_files(root, log_skipped) if root.is_dir() else [root]:
            require_rereadable(file)
            name = file.relative_to(root).as_posix() if root.is_dir() else file.name
            name_counts[name] += 1
            unique_name = name if name_counts[name] == 1 else f"{name} ({name_counts[name]})"
            files.setdefault(file.resolve(), (file, unique_name))
    return dict(files.values())


def _list_supported_files(directory: Path, log_skipped: bool) -> list[Path]:
    selected: list[Path] = []
    skipped: list[Path] = []
    for file in walk_tree(directory).entries:
        is_text = SUPPORTED_EXTENSION.fullmatch(get_extension(file))
        (selected if is_text and not METADATA_FILE.fullmatch(file.name) else skipped).append(file)
    if skipped and log_skipped:
        names = ", ".join(file.name for file in skipped[:5])
        log_info(
            f"{directory}: skipped {len(skipped):,} file(s), such as {names}. "
            "To read one, pass its path."
        )
    return selected


def _detect_format(file: Path, text_column: str | None) -> _FileFormat:
    if is_parquet(file):
        return "table"
    head, extension = read_head(file), get_extension(file)
    if extension in (".html", ".htm", ".xhtml") or HTML_START.match("".join(head[:5])):
        return "html"
    if extension.startswith(".xml") or "".join(head[:1]).startswith("<mediawiki"):
        if "<mediawiki" not in "".join(head[:5]):
            raise UserError(f"{file} is XML but not a Wikipedia dump. Convert it to JSONL or text.")
        return "wikipedia"
    is_table = extension in (".csv", ".tsv", ".tab") or _has_table_header(head, text_column)
    return "table" if is_table or is_json(file, head) else "text"


def _has_table_header(head: list[str], text_column: str | None) -> bool:
    text_names = [columns.normalize_name(text_column)] if text_column else columns.TEXT_COLUMN_NAMES
    cells = (cell for line in head[:5] for cell in re.split("[\t,;|]", line[:500]))
    if not columns.filter_by_names(cells, text_names):
        return False
    dialect = detect_dialect(head)
    names = set(map(columns.normalize_name, dialect.header))
    return not names.isdisjoint(text_names) and bool(
        text_column or dialect.separator == "\t" or len(names & columns.STANDARD_COLUMN_NAMES) > 1
    )


def _read_documents(
    file: Path, text_column: str | None, has_other_files: bool
) -> Iterator[RawDocument]:
    match _detect_format(file, text_column):
        case "wikipedia":
            from electra_jax.corpus.files.wikipedia import read_dump

            return read_dump(file)
        case "html":
            return _unwrap_documents([_read_html_page(file)])
        case "table":
            return _unwrap_documents(_read_table_documents(file, text_column))
    return _unwrap_documents(map(_strip_markup, read_prose(file, has_other_files)))


def _read_html_page(file: Path) -> RawDocument:
    markup = "".join(read_head(file, MAX_RECORD_LENGTH + 1))
    if len(markup) > MAX_RECORD_LENGTH:
        raise UserError(f"{file} exceeds {MAX_RECORD_LENGTH:,} characters. Save one page per file.")
    title, text = parse_html(markup)
    return 1, title, _split_lines(text)


def _strip_markup(document: RawDocument) -> RawDocument:
    line_number, title, lines = document
    stripped = strip_html(text := "\n".join(lines))
    return document if stripped == text else (line_number, title, _split_lines(stripped))


def _split_lines(text: str) -> list[str]:
    return list(map(str.strip, text.splitlines()))


def _unwrap_documents(documents: Iterable[RawDocument]) -> Iterator[RawDocument]:
    for batch in batched(documents, DOCUMENTS_PER_WRAP_SAMPLE):
        # A short document has too few lines for detection, so the batch's width takes precedence.
        batch_width = detect_wrap_width([line for *_, lines in batch for line in (*lines, "")])
        for line_number, title, lines in batch:
            yield line_number, title, unwrap_lines(lines, batch_width or detect_wrap_width(lines))


def _read_table_documents(file: Path, text_column: str | None) -> Iterator[RawDocument]:
    empty_lines: list[int] = []
    header: tuple[str, ...] = ()
    has_text_column = False
    for line_number, record in read_records(file):
        header = header or tuple(record)
        only_column = header[0] if len(header) == 1 and header[0] in record else None
        text_names, title_names = _find_columns(tuple(record), text_column or only_column)
        has_text_column = has_text_column or bool(text_names)
        if not has_text_column and len(empty_lines) >= COLUMN_SAMPLE_ROW_COUNT:
            break
        text = _parse_text_cell(record[text_names[0]], file, line_number) if text_names else ""
        title = format_cell(record[title_names[0]]) if title_names else ""
        # The output of `write_articles` is already plain text, even where it quotes markup.
        if tuple(record) != ARTICLE_COLUMNS:
            text, title = strip_html(text), strip_html(title)
        if any(lines := _split_lines(text)):
            yield line_number, title.strip(), lines
        else:
            empty_lines.append(line_number)
    if header and not has_text_column:
        expected = f"column {text_column!r}" if text_column else "column with a name such as 'text'"
        raise UserError(
            f"{file} has no {expected}. {columns.describe_columns(header)} "
            "Select the text column with --text-column."
        )
    if empty_lines:
        location = format_line_numbers(empty_lines)
        log_info(f"{file}: skipped {len(empty_lines):,} row(s) with no text ({location}).")


@lru_cache(maxsize=64)
def _find_columns(names: tuple[str, ...], text_column: str | None) -> tuple[list[str], list[str]]:
    """Return the text columns and the title columns among `names`."""
    title_names = columns.filter_by_names(names, columns.TITLE_COLUMN_NAMES)
    if text_column:
        return columns.match_columns(names, text_column), title_names
    return columns.filter_by_names(names, columns.TEXT_COLUMN_NAMES), title_names


def _parse_text_cell(value: Any, file: Path, line_number: int) -> str:
    if isinstance(value, str) and value[:2] in ("['", '["') and value[-2:] in ("']", '"]'):
        # pandas writes a list to CSV as its repr. `literal_eval` executes no code.
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(value)
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, dict) for part in parts):
        problem = "must be a string or a list of strings."
    elif len(text := "\n\n".join(map(format_cell, parts))) > MAX_RECORD_LENGTH:
        problem = f"exceeds {MAX_RECORD_LENGTH:,} characters. Split it."
    else:
        return text
    raise UserError(f"{file}, line {line_number}: the text {problem}")
