"""A run's manifest: all that its checkpoints need, besides a tokenizer, to become a model."""

from typing import Any

import msgspec

from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import StoragePath, read_json, write_json
from electra_jax.training.hosts import run_on_primary_host

FORMAT = 1
MANIFEST_FILE = "blueprint.json"


def read_manifest(directory: StoragePath) -> dict[str, Any] | None:
    path = directory / MANIFEST_FILE
    if not path.exists():
        return None
    content = read_json(path)
    check_format(content["format"], FORMAT, path)
    return content


def restore_manifest[Manifest](directory: StoragePath, new: Manifest) -> Manifest:
    """Return the manifest that a resumed run started with, whatever the defaults now, or `new`."""
    stored = run_on_primary_host(lambda: read_manifest(directory))
    return msgspec.convert(stored, type(new)) if stored else new


def write_manifest(directory: StoragePath, manifest: object) -> None:
    content = {"format": FORMAT, **msgspec.to_builtins(manifest, enc_hook=str)}
    run_on_primary_host(lambda: write_json(directory / MANIFEST_FILE, content))
