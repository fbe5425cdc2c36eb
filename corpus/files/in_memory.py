"""Accept DataFrames, `datasets.Dataset` and lists of dicts wherever a table's path is accepted."""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.storage import PathLike, get_cache_directory
from electra_jax.common.temporary import create_temporary_directory, remove_abandoned_in
from electra_jax.corpus.files.records import format_cell

type Data = PathLike | Any
"""A path, or a table that `to_records` accepts."""

ACCEPTED_TYPES = (
    "a path, a pandas or polars DataFrame, a pyarrow Table, a datasets.Dataset, a list of dicts or "
    "a dict of columns"
)


@dataclass(frozen=True)
class _DescribedFile(os.PathLike[str]):
    """A temporary file that messages refer to by `description`."""

    file: Path
    description: str

    def __fspath__(self) -> str:
        return str(self.file)

    def __str__(self) -> str:
        return self.description


@contextmanager
def open_as_file(data: Data | None, name: str) -> Iterator[Any]:
    """Yield `data` if it is a path or None, or else a temporary JSON Lines file of its rows.

    The file's bytes depend only on `data`. `name`, such as "train", identifies it in messages.
    """
    if data is None or isinstance(data, str | os.PathLike):
        yield data
        return
    records, type_name = to_records(data), type(data).__name__
    if records is None:
        hint = (
            " Select one split, as in data['train']." if type_name.endswith("DatasetDict") else ""
        )
        raise UserError(f"{name} must be {ACCEPTED_TYPES}, not this {type_name}.{hint}")
    description = f"the {name} {type_name}"
    if not any(records):
        raise UserError(f"{description} has no rows. Pass at least one.")
    parent = get_cache_directory("tables")
    remove_abandoned_in(parent, ())
    with create_temporary_directory(parent) as directory:
        file = directory / "table.jsonl"
        with file.open("w", encoding="utf-8", newline="") as stream:
            stream.writelines(f"{json.dumps(record, default=format_cell)}\n" for record in records)
        yield _DescribedFile(file, description)


def to_records(data: Any) -> list[dict[str, Any]] | None:
    """Return the rows of the table `data` as dicts of built-in values, or None if it is no table.

    Missing values become None. An iterator is consumed, even if its items are not dicts.
    """
    features: Mapping[str, Any] = {}
    if _is_instance(data, "pandas", "DataFrame"):
        if not data.columns.is_unique:
            duplicate = data.columns[data.columns.duplicated()][0]
            raise UserError(f"The DataFrame has several columns named {duplicate!r}. Rename them.")
        rows = data.to_dict("records")
    elif _is_instance(data, "polars", "DataFrame"):
        rows = data.to_dicts()
    elif _is_instance(data, "pyarrow", "Table", "RecordBatch"):
        rows = data.to_pylist()
    elif _is_instance(data, "datasets", "Dataset", "IterableDataset"):
        rows, features = list(data.with_format(None)), data.features or {}
    elif isinstance(data, Mapping):
        rows = _transpose_columns(data)
    else:
        rows = list(data) if isinstance(data, Iterable) and not isinstance(data, str) else None
    if rows is None or not all(isinstance(row, Mapping) for row in rows):
        return None
    return [
        {str(key): _convert_value(value, features.get(key)) for key, value in row.items()}
        for row in rows
    ]


def _is_instance(data: object, module_name: str, *class_names: str) -> bool:
    """Check the type of `data` without an import: if `data` has it, the module is loaded."""
    module = sys.modules.get(module_name)
    return any(isinstance(data, getattr(module, name, ())) for name in class_names)


def _transpose_columns(data: Mapping[Any, Any]) -> list[dict[Any, Any]] | None:
    for column in data.values():
        is_table = _is_instance(column, "datasets", "Dataset", "IterableDataset")
        is_table |= hasattr(column, "columns")
        if is_table or isinstance(column, str | bytes | Mapping | Set):
            return None
        if not isinstance(column, Iterable):
            return None
    columns = {name: list(column) for name, column in data.items()}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
        raise UserError(f"All columns must have the same number of values, but {lengths}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _convert_value(value: Any, feature: Any = None) -> Any:
    """Convert `value` to built-in types. `feature` is its type in a `datasets.Dataset`."""
    if hasattr(value, "tolist"):  # NumPy, JAX and PyTorch.
        value = value.tolist()
    elif hasattr(value, "as_py"):  # pyarrow.
        value = value.as_py()
    if isinstance(value, int) and (names := getattr(feature, "names", None)):
        return names[value] if value >= 0 else None
    if isinstance(value, Mapping):
        return {str(key): _convert_value(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(_convert_value, value), key=str)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        item_feature = (
            feature[0] if isinstance(feature, list) else getattr(feature, "feature", None)
        )
        return [_convert_value(item, item_feature) for item in value]
    is_nan = isinstance(value, float) and math.isnan(value)
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value
