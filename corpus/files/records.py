"""Read records, which map column names to values, from JSON, Parquet or delimited text."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.corpus.files import lines
from electra_jax.corpus.files.columns import (
    TAG_COLUMN_NAMES,
    TEXT_COLUMN_NAMES,
    WORD_COLUMN_NAMES,
    filter_by_names,
    is_standard_name,
)
from electra_jax.corpus.files.delimited import read_delimited
from electra_jax.corpus.files.lines import MAX_RECORD_LENGTH, get_extension

NumberedRecords = Iterator[tuple[int, dict[str, Any]]]
"""Each record with its line number, or with its 1-based index in Parquet and in a JSON array."""

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
JSON_SEPARATOR = re.compile(r"[\s,\]]*")
JSON_CHUNK_LENGTH = 1 << 16
SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
UNSUPPORTED_EXTENSION = re.compile(r"\.(xlsx?|ods|docx?|pdf|zip|tar|zst|7z)")


def read_records(file: Path, keep_empty_rows: bool = False) -> NumberedRecords:
    """Stream `file`. With `keep_empty_rows`, include delimited rows whose cells are all empty."""
    if is_parquet(file):
        return _read_parquet(file)
    head = lines.read_head(file)
    if not is_json(file, head):
        return read_delimited(file, head, keep_empty_rows)
    first_line = next((line for line in head if line.strip()), "{}")
    is_indented = first_line[-1] in "\r\n" and first_line.rstrip()[-1] in "{[,"
    is_stream = is_indented or first_line.lstrip()[0] == "["
    return _convert_to_records(file, (_read_json_stream if is_stream else _read_json_lines)(file))


def format_cell(value: Any) -> str:
    """Convert `value` to text. A list is joined with spaces, and None and NaN become ""."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return " ".join(map(format_cell, value))
    if value is None or value != value:
        return ""
    if isinstance(value, bool | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def is_parquet(file: Path) -> bool:
    """Check the extension of `file`, and raise `UserError` for an unsupported binary format."""
    if UNSUPPORTED_EXTENSION.fullmatch(extension := get_extension(file)):
        raise UserError(
            f"{file} is a {extension} file. Unpack it, or save it as UTF-8 CSV or text."
        )
    return not {".parquet", ".pq"}.isdisjoint(map(str.lower, file.suffixes[-2:]))


def is_json(file: Path, head: list[str]) -> bool:
    has_json_extension = get_extension(file) in (".json", ".jsonl", ".ndjson")
    return has_json_extension or bool(JSON_START.match("".join(head)))


def _read_parquet(file: Path) -> NumberedRecords:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    lines.require_rereadable(file)
    try:
        with ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as parquet:
            batches = parquet.iter_batches(batch_size=512, use_threads=False)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
    except (OSError, pyarrow.ArrowException) as error:
        raise UserError(f"{file} cannot be read as Parquet: {error}") from None


def _read_json_lines(file: Path) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for number, line in enumerate(lines.read_lines(file), 1):
        if line.isspace():
            continue
        try:
            value = decoder.decode(line.lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            is_unterminated = line[-1] not in "\r\n"
            raise _build_json_error(f"{file}, line {number},", error, is_unterminated) from None
        yield number, _strip_lone_surrogates(value) if SURROGATE_ESCAPE.search(line) else value


def _read_json_stream(file: Path) -> Iterator[tuple[int, Any]]:
    """Incrementally parse the items of one array, or a sequence of indented objects."""
    decoder, chunks = json.JSONDecoder(strict=False), lines.read_chunks(file, JSON_CHUNK_LENGTH)
    first_chunk = next(chunk.lstrip() for chunk in chunks if chunk.strip())
    buffer, offset, number = first_chunk.removeprefix("["), 0, 1
    is_array_open = first_chunk.startswith("[")
    while True:
        separator: str = JSON_SEPARATOR.match(buffer, offset)[0]  # type: ignore[index]
        is_array_open &= "]" not in separator
        offset += len(separator)
        try:
            value, end = decoder.raw_decode(buffer, offset)
        except (ValueError, RecursionError) as error:
            unparsed = buffer[offset:]
            is_within_limit = len(unparsed) <= MAX_RECORD_LENGTH
            next_chunks = lines.take_characters(chunks, max(len(unparsed), JSON_CHUNK_LENGTH))
            if is_within_limit and (next_text := "".join(next_chunks)):
                buffer, offset = unparsed + next_text, 0
                continue
            if unparsed:
                closing_bracket = "]" if is_array_open else "}"
                is_unclosed = is_within_limit and not unparsed.rstrip().endswith(closing_bracket)
                raise _build_json_error(f"{file}, record {number},", error, is_unclosed) from None
            if is_array_open:
                raise UserError(
                    f"{file} is truncated after record {number - 1}: its JSON array has no "
                    "closing ']'. Copy or download it again."
                ) from None
            return
        has_surrogates = SURROGATE_ESCAPE.search(buffer, offset, end)
        yield number, _strip_lone_surrogates(value) if has_surrogates else value
        offset, number = end, number + 1


def _convert_to_records(file: Path, values: Iterator[tuple[int, Any]]) -> NumberedRecords:
    first_values = list(islice(values, 2))
    if len(first_values) == 1 and isinstance(root := first_values[0][1], dict):
        first_values = list(enumerate(_extract_nested_rows(root), 1)) or first_values
    for number, value in chain(first_values, values):
        if not isinstance(value, dict | str):
            raise UserError(f'{file}, record {number}, is not an object like {{"text": "..."}}.')
        yield number, {"text": value} if isinstance(value, str) else value


def _extract_nested_rows(root: dict[str, Any]) -> list[Any]:
    """Return the rows in `root`: keyed by column or by row id as in pandas, or under one key."""
    values = list(root.values())
    if all(isinstance(value, dict) for value in values):
        if not any(map(is_standard_name, root)):
            return values
        row_ids = dict.fromkeys(chain.from_iterable(values))
        return [{name: column.get(row_id) for name, column in root.items()} for row_id in row_ids]
    token_fields = [
        root[name] for name in filter_by_names(root, WORD_COLUMN_NAMES + TAG_COLUMN_NAMES)
    ]
    if any(isinstance(f, list) and f and not isinstance(f[0], list) for f in token_fields):
        return []  # `root` is one sentence, and its lists have one item per word.
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == len(values) > 1 and len(set(map(len, lists))) == 1:
        return [dict(zip(root, row, strict=True)) for row in zip(*lists, strict=True)]
    row_lists = [items for items in lists if items and isinstance(items[0], dict)]
    is_wrapper = len(row_lists) == 1 and not filter_by_names(root, TEXT_COLUMN_NAMES)
    return row_lists[0] if is_wrapper else []


def _strip_lone_surrogates(value: Any) -> Any:
    """Remove the unpaired surrogates of truncated emoji, which UTF-8 cannot encode."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="ignore"))


def _build_json_error(location: str, error: Exception, may_be_truncated: bool) -> UserError:
    truncation_hint = "The file may be truncated there; if so, copy or download it again. "
    return UserError(
        f"{location} is not valid JSON ({getattr(error, 'msg', 'too deep or too long')}). "
        f"{truncation_hint if may_be_truncated else ''}"
        f"Write one object per line, of at most {MAX_RECORD_LENGTH:,} characters."
    )
