"""The `export` command."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from electra_jax.common.errors import UserError
from electra_jax.common.leases import LEASE_SUFFIX
from electra_jax.common.locks import lock_output
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import hash_files
from electra_jax.common.storage import (
    PathLike,
    StoragePath,
    download_if_remote,
    parse_path,
    write_directory_atomically,
)
from electra_jax.data.tokenizer import load_vocabulary
from electra_jax.hub.electra import ElectraManifest
from electra_jax.hub.export import is_model_complete
from electra_jax.tasks.finetuning.finetuning_manifest import FinetuningManifest
from electra_jax.training.checkpoints import CheckpointStore
from electra_jax.training.manifest import read_manifest


def export(run: PathLike, out: PathLike, step: int | None = None) -> StoragePath:
    """Write a run's model as a Hugging Face directory.

    Args:
        run: The `out` of `pretrain`, `finetune` or `run`, finished or not.
        out: A new directory. A pretraining run's generator goes in its `generator/`.
        step: The checkpoint to export. Default: the finished model, or else the latest checkpoint.

    Returns:
        The path `out`.

    Raises:
        UserError: `run` has no such checkpoint, or `out` exists with other contents.
    """
    directory, destination = parse_path(run), parse_path(out)
    if (directory / "pretrain").is_dir():
        directory = directory / "pretrain"
        log_info(f"Exporting {directory}. For the classifier, export {directory.parent}/finetune.")
    is_finished = step is None and is_model_complete(directory / "model", require_tokenizer=False)
    write_model = (
        partial(_copy_model, directory) if is_finished else _load_checkpoint(directory, step)
    )
    with lock_output(out, is_directory=destination.is_dir() or not destination.exists()):
        if not _has_contents(destination):
            with write_directory_atomically(out) as temporary_path:
                write_model(temporary_path)
            return destination
        with tempfile.TemporaryDirectory() as expected:
            write_model(Path(expected))
            if hash_files([expected]) != hash_files([out]):
                raise UserError(f"{out} exists and would be overwritten. Choose another --out.")
    return destination


def _has_contents(path: StoragePath) -> bool:
    return any(p.name != LEASE_SUFFIX for p in path.iterdir()) if path.is_dir() else path.exists()


def _copy_model(run: StoragePath, destination: Path) -> None:
    shutil.copytree(download_if_remote(run / "model"), destination, dirs_exist_ok=True)
    if (run / "generator" / "config.json").exists():
        shutil.copytree(download_if_remote(run / "generator"), destination / "generator")


def _load_checkpoint(run: StoragePath, step: int | None) -> Callable[[Path], None]:
    """Return a function that writes the checkpoint as a model directory."""
    if not (stored := read_manifest(run)):
        raise UserError(f"{run} is not the --out of a pretrain or finetune run of an encoder.")
    checkpoints = CheckpointStore(run / "checkpoints")
    steps = checkpoints.list_steps()
    if not steps or step not in (None, *steps):
        available = ", ".join(map(str, steps)) or "none"
        raise UserError(f"{run} has no such checkpoint. Its steps: {available}.")
    checkpoint = checkpoints.load(step or steps[-1])
    if "generator" not in stored:
        return partial(msgspec.convert(stored, FinetuningManifest).write_model, checkpoint)

    manifest = msgspec.convert(stored, ElectraManifest)
    manifest.recipe["exported_at_step"] = checkpoint.step
    vocabulary = load_vocabulary(download_if_remote(run / "tokenizer"))
    arguments = checkpoint.variables, vocabulary, (checkpoint.history["evaluations"] or [{}])[-1]

    def write_models(destination: Path) -> None:
        (destination / "generator").mkdir()
        manifest.write_model("discriminator", *arguments, destination)
        manifest.write_model("generator", *arguments, destination / "generator")

    return write_models
