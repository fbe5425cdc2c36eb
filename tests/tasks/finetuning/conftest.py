from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from electra_jax.cli import main
from electra_jax.corpus.files.tables import write_table
from tests.tasks.finetuning.samples import generate_rows

TASK_FLAGS = {
    "classification": ("--label-names", "0=red,1=green,2=blue", "--language", "no"),
    "regression": ("--pooling", "mean"),
}


class FinishedRun(NamedTuple):
    directory: Path
    command: tuple[str, ...]
    """Lacks --out."""
    test_file: Path


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The directory of a tiny random BERT."""
    from tests.hub.hf_models import write_random_encoder

    return write_random_encoder(tmp_path_factory.mktemp("private-directory") / "tiny-bert", "bert")


@pytest.fixture(scope="session")
def get_finished_run(encoder, tmp_path_factory):
    """A function that returns a task's run, which has checkpoints at steps 6 and 12."""

    @cache
    def train_model(task_name):
        directory = tmp_path_factory.mktemp(task_name)
        command = ["finetune", encoder, "--epochs", 1, "--batch-size", 8, "--learning-rate", 3e-3]
        for name, count in {"train": 90, "valid": 21, "test": 30}.items():
            rows, path = generate_rows(task_name, count, seed=count), directory / f"{name}.jsonl"
            write_table(path, list(rows[0]), [list(row.values()) for row in rows])
            command += f"--{name}", path
        command += "--checkpoint-every", 6, *TASK_FLAGS.get(task_name, ())
        run = FinishedRun(directory / "run", tuple(map(str, command)), directory / "test.jsonl")
        assert main([*run.command, "--out", str(run.directory)]) == 0
        return run

    return train_model
