"""Local and gs:// paths, cached downloads and atomic writes."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from electra_jax.common.errors import UserError
from electra_jax.common.gcs import open_bucket, open_bucket_for_upload
from electra_jax.common.leases import LEASE_SUFFIX, verify_leases
from electra_jax.common.temporary import create_temporary_directory, remove_abandoned_in

# Without this, etils imports TensorFlow for its file layer wherever that is installed.
os.environ.setdefault("EPATH_USE_TF", "0")
from etils import epath

PathLike = str | os.PathLike[str]
type StoragePath = epath.Path


def parse_path(path: PathLike) -> StoragePath:
    """Parse a local or gs:// `path`. `pathlib` would collapse the two slashes of gs://."""
    if is_remote(path):
        if not os.fspath(path).startswith("gs://"):
            raise UserError(f"{path} has an unsupported scheme. Use a local path or a gs:// URL.")
        import fsspec

        # gcsfs would cache listings indefinitely, and miss the writes of other hosts.
        fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(path)


def to_path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def get_cache_directory(name: str) -> Path:
    """Create and return the subdirectory `name` of $ELECTRA_JAX_CACHE or of the user's cache."""
    root = os.environ.get("ELECTRA_JAX_CACHE") or platformdirs.user_cache_path("electra-jax")
    directory = Path(root, name)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def download_if_remote(path: PathLike) -> Path:
    """Return `path` if it is local, or else a cached download of that file or directory."""
    if not is_remote(path):
        return Path(path)
    source = parse_path(path)
    with open_bucket(source) as client:
        listing = client.find(str(source), detail=True) if client.exists(str(source)) else {}
        # A name that ends in a slash is the Cloud console's directory marker.
        names = [name for name in listing if not name.endswith(("/", LEASE_SUFFIX))]
        generations = {name: listing[name]["generation"] for name in names}
        cache_key = hashlib.sha256(repr((source, generations)).encode()).hexdigest()[:24]
        download_directory = get_cache_directory("downloads") / cache_key
        with FileLock(get_cache_directory("locks") / cache_key):
            if names and not download_directory.exists():
                with write_directory_atomically(download_directory) as temporary_directory:
                    for name in names:
                        if ".." in name.split("/"):
                            raise UserError(f"gs://{name} has '..' in its name. Rename it.")
                        relative_path = parse_path(f"gs://{name}").relative_to(source)
                        target = temporary_directory / source.name / relative_path
                        target.parent.mkdir(parents=True, exist_ok=True)
                        client.get_file(name, str(target))
    return download_directory / source.name


def resolve_input(path: PathLike) -> Path:
    """Return `download_if_remote(path)`, or raise `UserError` if `path` does not exist."""
    local_path = download_if_remote(path)
    if not local_path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    return local_path


@contextmanager
def write_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a local temporary path, and atomically rename or upload it to `path` on success."""
    with _create_temporary_path(path) as temporary_path:
        yield temporary_path
        _publish_file(temporary_path, path)


@contextmanager
def write_directory_atomically(
    path: PathLike, commit_file: str = "config.json", *, keep_existing: bool = False
) -> Iterator[Path]:
    """Yield a local temporary directory, and rename or upload it to `path` on success.

    A bucket has no atomic rename, so `commit_file` is uploaded last and marks `path` as complete.
    With `keep_existing`, `path` may already contain files, and only the missing ones are added.
    """
    with _create_temporary_path(path) as temporary_directory:
        temporary_directory.mkdir()
        yield temporary_directory
        if not is_remote(path) and not (keep_existing and Path(path).exists()):
            temporary_directory.replace(path)
            return
        files = filter(Path.is_file, temporary_directory.rglob("*"))
        for file in sorted(files, key=lambda file: (file.name == commit_file, -len(file.parts))):
            target = parse_path(path) / file.relative_to(temporary_directory).as_posix()
            if not (keep_existing and target.exists()):
                _publish_file(file, target)


def write_text(path: PathLike, text: str) -> None:
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, default=os.fspath) + "\n")


def read_json(path: PathLike) -> Any:
    return json.loads(parse_path(path).read_bytes())


@contextmanager
def _create_temporary_path(target: PathLike) -> Iterator[Path]:
    # A rename is atomic only within one file system, so a local target's parent is used.
    parent = get_cache_directory("uploads") if is_remote(target) else Path(target).absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    name = parse_path(target).name or "output"
    remove_abandoned_in(parent, [name])
    with create_temporary_directory(parent) as directory:
        yield directory / name


def _publish_file(file: Path, target: PathLike) -> None:
    if is_remote(target):
        url = str(parse_path(target))
        verify_leases(url)
        # `epath.Path.open` would commit a partial object if it were interrupted.
        with open_bucket_for_upload(url) as client:
            client.put_file(str(file), url)
    else:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
