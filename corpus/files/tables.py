"""Read tables into columns of strings, and write them in the format of their extension."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike, download_if_remote, write_file_atomically
from electra_jax.corpus.files.columns import describe_columns, match_columns
from electra_jax.corpus.files.conll import detect_conll_layout, read_conll
from electra_jax.corpus.files.lines import OPENERS, get_extension, open_text, read_head
from electra_jax.corpus.files.records import format_cell, is_json, is_parquet, read_records

FORMULA_PATTERN = re.compile(r"\s*[=+@-]")
OUTPUT_FORMATS = {
    "": "csv",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
}


@dataclass(frozen=True)
class Table:
    path: PathLike
    cells: dict[str, list[str]]
    """Each column's cells, keyed by its name in the file."""
    lines: list[int]
    """Each row's first line number, or its 1-based index in Parquet and in a JSON array."""
    typed_values: dict[str, list[Any]] = field(default_factory=dict)
    """The parsed values of each column that contains a non-string."""

    @property
    def columns(self) -> list[str]:
        return list(self.cells)

    def __len__(self) -> int:
        return len(self.lines)

    def has_column(self, name: str) -> bool:
        return bool(match_columns(self.cells, name))

    def resolve_column_name(self, name: str) -> str:
        """Return the name in the file of the one column that matches `name`."""
        matches = match_columns(self.cells, name)
        if len(matches) != 1:
            problem = "has several columns named" if matches else "has no column"
            raise UserError(f"{self.path} {problem} {name!r}. {describe_columns(self.cells)}")
        return matches[0]

    def get_column(self, name: str) -> list[str]:
        return self.cells[self.resolve_column_name(name)]

    def get_values(self, name: str) -> list[Any]:
        """Return the column `name` with its numbers, lists and nulls unconverted."""
        return self.typed_values.get(name, self.cells[name])

    def replace_values(self, name: str, values: list[Any]) -> "Table":
        """Return a table whose `get_values(name)` is `values`. The cells are unchanged."""
        return Table(self.path, self.cells, self.lines, self.typed_values | {name: values})

    def take(self, indices: Sequence[int]) -> "Table":
        cells, typed_values = (
            {name: [column[index] for index in indices] for name, column in columns.items()}
            for columns in (self.cells, self.typed_values)
        )
        return Table(self.path, cells, [self.lines[index] for index in indices], typed_values)


def read_table(path: PathLike, is_tagging: bool | None = None) -> Table:
    """Read CSV, TSV, JSON, Parquet or CoNLL. Raise `UserError` if it has no rows."""
    return next(stream_table(path, batch_size=None, is_tagging=is_tagging))


def stream_table(
    path: PathLike,
    batch_size: int | None = 4096,
    keep_empty_rows: bool = False,
    is_tagging: bool | None = None,
) -> Iterator[Table]:
    """Yield `batch_size` rows at a time. Every batch has all columns, in the same order.

    `is_tagging`, if the task is known, decides files that could be either CoNLL or delimited text.
    """
    file = download_if_remote(path)
    names: dict[str, Any] = {}
    if batch_size and not is_parquet(file) and is_json(file, read_head(file)):
        # A JSON key may first occur in the last record.
        names = dict.fromkeys(chain.from_iterable(record for _, record in read_records(file)))
    layout = detect_conll_layout(file, is_tagging)
    records = read_conll(file, layout) if layout else read_records(file, keep_empty_rows)
    while batch := list(islice(records, batch_size)):
        names = names or dict.fromkeys(chain.from_iterable(record for _, record in batch))
        cells, typed_values = {}, {}
        for name in names:
            values: list[Any] = [record.get(name) for _, record in batch]
            cells[name] = values
            if not all(isinstance(value, str) for value in values):
                cells[name], typed_values[name] = list(map(format_cell, values)), values
        yield Table(path, cells, [number for number, _ in batch], typed_values)
    if not names:
        raise UserError(f"{path} has no rows. It needs a header and at least one row under it.")


def get_output_format(path: PathLike) -> str:
    """Return the format that the extension of `path` names, or raise `UserError`."""
    file = Path(path)
    output_format = OUTPUT_FORMATS.get(get_extension(file))
    if not output_format or (output_format == "parquet" and file.suffix.lower() in OPENERS):
        raise UserError(
            f"{path}: tables cannot be written as {file.suffix}. End the name in .parquet, or in "
            ".csv, .tsv, .jsonl or .json with an optional .gz, .bz2 or .xz."
        )
    return output_format


def rename_conflicts(input_columns: Sequence[str], output_columns: Sequence[str]) -> list[str]:
    """Return `input_columns`, with `input_` prepended to each name in `output_columns`."""
    used_names, names = {*input_columns, *output_columns}, []
    for name in input_columns:
        if name in output_columns:
            while name in used_names:
                name = f"input_{name}"
            used_names.add(name)
        names.append(name)
    return names


def write_table(
    path: PathLike,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    for_spreadsheet: bool = False,
) -> None:
    """Write CSV, TSV, JSON Lines, a JSON array or Parquet, by the extension of `path`.

    Cells are written verbatim. `for_spreadsheet` adds a byte-order mark for Excel, and prefixes an
    apostrophe to any text that would be evaluated as a formula.
    """
    output_format = get_output_format(path)
    with write_file_atomically(path) as temporary_path:
        if output_format == "parquet":
            _write_parquet(temporary_path, columns, rows)
            return
        with open_text(temporary_path, "wt", "utf-8-sig" if for_spreadsheet else "utf-8") as stream:
            if output_format in ("jsonl", "json"):
                _write_json_records(stream, columns, rows, as_array=output_format == "json")
            else:
                convert_cell = _escape_formula if for_spreadsheet else _to_delimited_cell
                separator = "\t" if output_format == "tsv" else ","
                writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
                writer.writerows(map(convert_cell, row) for row in chain([columns], rows))


def _write_json_records(
    stream: IO[str], columns: Sequence[str], rows: Iterable[Sequence[Any]], as_array: bool
) -> None:
    lines = (_dump_json(dict(zip(columns, map(_to_json_value, row), strict=True))) for row in rows)
    if as_array:
        stream.write("[")
        stream.writelines(f"{',' if index else ''}\n{line}" for index, line in enumerate(lines))
        stream.write("\n]\n")
    else:
        stream.writelines(f"{line}\n" for line in lines)


def _write_parquet(file: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Load all `rows` into memory, because a column's type depends on all of its values."""
    import pyarrow.parquet

    def build_array(values: Sequence[Any]) -> Any:
        with suppress(pyarrow.ArrowException, OverflowError):
            array = pyarrow.array(map(_to_python_scalar, values))
            if "struct<>" not in str(array.type):
                return array
        # A Parquet column cannot store values of several types, or objects with no keys.
        return pyarrow.array(format_cell(_to_delimited_cell(value)) for value in values)

    column_values = list(zip(*rows, strict=True)) or [()] * len(columns)
    table = pyarrow.table(list(map(build_array, column_values)), names=list(columns))
    pyarrow.parquet.write_table(table, file)


def _to_python_scalar(cell: Any) -> Any:
    return cell.item() if hasattr(cell, "item") else cell


def _dump_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=format_cell)


def _to_json_value(cell: Any) -> Any:
    """Convert NaN, which JSON lacks, to null."""
    value = _to_python_scalar(cell)
    return None if isinstance(value, float) and math.isnan(value) else value


def _to_delimited_cell(cell: Any) -> Any:
    if isinstance(cell, list | dict):
        return _dump_json(cell)
    return format_cell(cell) if isinstance(cell, bytes) else _to_python_scalar(cell)


def _escape_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and FORMULA_PATTERN.match(cell)
    return f"'{cell}" if is_formula else _to_delimited_cell(cell)
