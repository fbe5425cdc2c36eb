"""The steps of every training command: lock --out, check for a finished run, train and export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import InputPaths, lock_output_directory
from electra_jax.common.storage import (
    StoragePath,
    read_json,
    write_directory_atomically,
    write_json,
)
from electra_jax.hub.export import is_model_complete
from electra_jax.training.checkpoints import CheckpointStore
from electra_jax.training.hosts import enter_on_primary_host, run_on_primary_host

METRICS_FILE = "metrics.json"


@dataclass(frozen=True)
class RunOutputs:
    metrics: dict[str, Any]
    model_writers: Mapping[str, Callable[[Path], None]]
    """For each model directory's name, a function that fills a local directory."""
    file_writers: Mapping[str, Callable[[StoragePath], None]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Runner:
    command: str
    directory: StoragePath
    settings: Mapping[str, Any]
    inputs: InputPaths
    output_names: Sequence[str]
    """What the command writes, besides its models, checkpoints, logs and metrics."""
    model_names: Sequence[str] = ("model",)
    has_final_checkpoint: bool = False
    """Whether missing model files can be exported again without training."""
    temporary_paths: Sequence[StoragePath] = ()
    """Directories to delete once the run is finished."""
    overwrite: bool = False

    def run(self, train: Callable[[], RunOutputs]) -> dict[str, Any]:
        """Call `train` on every host unless the run is finished, and return the metrics.

        `train` resumes from the latest checkpoint, because it calls `run_training`.
        """
        names = [*self.model_names, "checkpoints", "logs", METRICS_FILE, *self.output_names]
        lock = lock_output_directory(
            self.directory,
            self.command,
            self.settings,
            self.inputs,
            names,
            overwrite=self.overwrite,
        )
        with enter_on_primary_host(lock):
            if run_on_primary_host(self._check_finished):
                log_info(f"{self.directory} is already finished.")
            else:
                outputs = train()
                run_on_primary_host(lambda: self._write_outputs(outputs))
            return read_json(self.directory / METRICS_FILE)

    def _check_finished(self) -> bool:
        """Return whether the metrics and the models exist. Metrics with no model are deleted."""
        metrics_path, model = self.directory / METRICS_FILE, self.directory / "model"
        if not metrics_path.exists():
            return False
        missing = [
            name for name in self.model_names if not is_model_complete(self.directory / name)
        ]
        if not missing:
            return True
        if self.has_final_checkpoint:
            # Without a checkpoint, a deleted generator/ alone does not justify training again.
            checkpoints = CheckpointStore(self.directory / "checkpoints")
            return "model" not in missing and not checkpoints.list_steps()
        if model.exists() and any(model.iterdir()):
            raise UserError(
                f"{model} lacks its config, weights or tokenizer. Restore them, or delete it "
                "and run the same command to train the model again."
            )
        log_info(f"{model} is missing, so the model is trained again.")
        metrics_path.unlink()
        return False

    def _write_outputs(self, outputs: RunOutputs) -> None:
        for name, write_model in outputs.model_writers.items():
            if not is_model_complete(path := self.directory / name):
                with write_directory_atomically(
                    path, keep_existing=self.has_final_checkpoint
                ) as local:
                    write_model(local)
        for name, write_file in outputs.file_writers.items():
            write_file(self.directory / name)
        write_json(self.directory / METRICS_FILE, outputs.metrics)
        for path in self.temporary_paths:
            if path.exists():
                path.rmtree()
