"""Lock an --out path and record its run, so that only the same command can resume there."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from electra_jax.common.errors import UserError, format_flag
from electra_jax.common.file_listing import list_files, walk_tree
from electra_jax.common.leases import verify_leases
from electra_jax.common.locks import lock_output, resolve_name
from electra_jax.common.overwrite import delete_outputs
from electra_jax.common.storage import (
    PathLike,
    StoragePath,
    is_remote,
    parse_path,
    read_json,
    resolve_input,
    to_path_list,
    write_json,
)
from electra_jax.common.temporary import remove_abandoned_in, remove_abandoned_under

FORMAT = 1
RECORD_NAME = "settings.json"
RECORD_KEYS = frozenset({"format", "command", "settings", "inputs"})
MAX_UNCACHED_HASH_BYTES = 1 << 24

InputPaths = Mapping[str, Iterable[PathLike]]
type _RunRecord = dict[str, Any]


@contextmanager
def lock_output_directory(
    out: PathLike,
    command: str,
    settings: Any,
    inputs: InputPaths,
    output_names: Iterable[str],
    *,
    wait_for_lease: bool = False,
    overwrite: bool = False,
) -> Iterator[StoragePath]:
    """Lock the directory `out` for one run of `command`, which creates `output_names` in it.

    `settings` (a dataclass or a mapping) and the contents of `inputs` must equal those of any
    previous run there. With `wait_for_lease`, block while another machine holds a bucket path.
    With `overwrite`, the outputs of a previous run of `command` are deleted first.
    """
    directory = parse_path(out)
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{out} is a file, but --out must be a directory. Choose another --out.")
    _require_outside_inputs(out, inputs)
    outputs = [directory / name for name in output_names]
    record, record_path = _build_record(command, settings, inputs), directory / RECORD_NAME
    with lock_output(out, is_directory=True, wait_for_lease=wait_for_lease):
        if overwrite:
            _delete_previous_run(record_path, command, outputs, inputs)
        _require_same_run(out, record_path, record, outputs)
        if not record_path.exists():
            write_json(record_path, record)
        if not is_remote(out):
            remove_abandoned_in(Path(out), [RECORD_NAME, *(output.name for output in outputs)])
            for output in outputs:
                remove_abandoned_under(Path(output))
        try:
            yield directory
        except UserError:
            _delete_unused_record(record_path, outputs)
            raise


@contextmanager
def lock_output_file(
    out: PathLike, command: str, settings: Any, inputs: InputPaths, overwrite: bool = False
) -> Iterator[StoragePath]:
    """Lock the file `out`, like `lock_output_directory`. If it exists, the run is complete."""
    file = parse_path(out)
    if file.is_dir():
        raise UserError(f"{out} is a directory, but --out must be a file for this command.")
    record_path = file.parent / f".{file.name}.{RECORD_NAME}"
    record = _build_record(command, settings, inputs)
    with lock_output(out, is_directory=False):
        if overwrite:
            _delete_previous_run(record_path, command, [file], inputs)
        if file.exists():
            _require_same_run(out, record_path, record, [file])
        else:  # Any previous record is stale.
            write_json(record_path, record)
        try:
            yield file
        finally:
            _delete_unused_record(record_path, [file])


def read_stored_settings(out: PathLike) -> dict[str, Any]:
    """Return the settings of the run in the directory `out`, or {} if it contains no run."""
    record = _read_record(parse_path(out) / RECORD_NAME)
    return record["settings"] if record else {}


def hash_files(paths: Iterable[PathLike]) -> str:
    """Hash the contents, not the names, of the files under `paths`. Hidden files are excluded."""
    digest = hashlib.sha256()
    for path in to_path_list(paths):
        for file in list_files(resolve_input(path)):
            stat = file.stat()
            # A small file can change twice within the resolution of ctime, so it is not cached.
            is_large = stat.st_size > MAX_UNCACHED_HASH_BYTES
            hash_file = _hash_file if is_large else _hash_file.__wrapped__
            digest.update(hash_file(file.resolve(), stat.st_size, stat.st_ctime_ns))
    return digest.hexdigest()


@lru_cache(64)
def _hash_file(file: Path, *_cache_key: int) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def check_format(version: object, max_version: int, path: PathLike) -> None:
    """Raise `UserError` unless the format `version` stored in `path` is at most `max_version`."""
    if not isinstance(version, int) or version > max_version:
        raise UserError(
            f"{path} has format {version}, and this release reads formats up to {max_version}. "
            "Upgrade electra-jax."
        )


def _build_record(command: str, settings: Any, inputs: InputPaths) -> _RunRecord:
    values = asdict(settings) if is_dataclass(settings) else settings  # type: ignore[arg-type]
    return {
        "format": FORMAT,
        "command": command,
        "settings": json.loads(json.dumps(values, default=os.fspath)),
        "inputs": {name: hash_files(paths) for name, paths in inputs.items()},
    }


def _read_record(record_path: StoragePath) -> _RunRecord | None:
    try:
        record = read_json(record_path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return record if isinstance(record, dict) and RECORD_KEYS.issubset(record) else None


def _delete_unused_record(record_path: StoragePath, outputs: list[StoragePath]) -> None:
    """Delete the record if none of `outputs` exists, so that a corrected command can run."""
    if not any(output.exists() for output in outputs):
        verify_leases(str(record_path))
        record_path.unlink()


def _delete_previous_run(
    record_path: StoragePath, command: str, outputs: list[StoragePath], inputs: InputPaths
) -> None:
    """Without a record of `command`, nothing is deleted, and `_require_same_run` then refuses."""
    stored = _read_record(record_path)
    if stored and stored["command"] == command:
        check_format(stored["format"], FORMAT, record_path)
        verify_leases(str(record_path))
        delete_outputs(outputs, inputs)
        record_path.unlink()


def _require_outside_inputs(out: PathLike, inputs: InputPaths) -> None:
    for name, paths in inputs.items():
        for path in to_path_list(paths):
            directories = [] if is_remote(path) else walk_tree(Path(path)).directories
            prefixes = resolve_name(path), *(directory.as_posix() for directory in directories)
            if f"{resolve_name(out)}/".startswith(tuple(f"{prefix}/" for prefix in prefixes)):
                raise UserError(
                    f"--out {out} is inside {path}, so it would be read as part of {name}. "
                    "Choose an --out outside it."
                )


def _require_same_run(
    out: PathLike, record_path: StoragePath, record: _RunRecord, outputs: list[StoragePath]
) -> None:
    stored = _read_record(record_path)
    if stored is None:
        for path in [record_path, *outputs]:
            if path.exists():
                raise UserError(f"{path} exists and would be overwritten. Choose another --out.")
        return
    check_format(stored["format"], FORMAT, record_path)
    if differences := _describe_differences(stored, record):
        raise UserError(
            f"{out} contains a different run: {'; '.join(differences)}. "
            "Repeat that run's command to resume it, or choose another --out."
        )


def _describe_differences(stored: _RunRecord, current: _RunRecord) -> list[str]:
    if stored["command"] != current["command"]:
        return [f"its command was `{stored['command']}`, not `{current['command']}`"]
    # A setting that `stored` lacks is not compared, so that runs of older releases resume.
    # Renaming a settings field would therefore disable its check for every stored run.
    changed_settings = [
        f"{format_flag(name)} was {stored['settings'][name]} and is now {value}"
        for name, value in current["settings"].items()
        if stored["settings"].get(name, value) != value
    ]
    changed_inputs = [
        f"the contents of {name} have changed"
        for name in sorted({*stored["inputs"], *current["inputs"]})
        if stored["inputs"].get(name) != current["inputs"].get(name)
    ]
    return changed_settings + changed_inputs
