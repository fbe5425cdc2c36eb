"""One JSON record for each trial, under cells/. Reports and --reuse read nothing else."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import PathLike, StoragePath, parse_path, read_json, write_text
from electra_jax.corpus.files.tables import read_table
from electra_jax.eval.stored_outcomes import parse_predictions, serialize_outcomes
from electra_jax.eval.trials import Trial
from electra_jax.tasks.finetuning.chance import is_at_chance
from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.run_outputs import PREDICTIONS_FILE
from electra_jax.tasks.finetuning.tagging import to_object_array
from electra_jax.tasks.finetuning.task import Task

FORMAT_VERSION = 1
RECORD_DIRECTORY = "cells"

# A finished trial's record has `metrics`, and a failed trial's has `error`.
TrialRecord = dict[str, Any]


def write_record(output_directory: StoragePath, trial: Trial, record: TrialRecord) -> None:
    path = output_directory / RECORD_DIRECTORY / f"{trial.name}.json"
    write_text(path, json.dumps({**record, "format": FORMAT_VERSION}))


def read_records(output_directory: StoragePath, trials: list[Trial]) -> dict[Trial, TrialRecord]:
    paths = {path.stem: path for path in (output_directory / RECORD_DIRECTORY).glob("*.json")}
    return {trial: _read_record(path) for trial in trials if (path := paths.get(trial.name))}


def read_reusable_records(sweep_directories: Iterable[PathLike]) -> list[TrialRecord]:
    records: list[TrialRecord] = []
    for sweep_directory in sweep_directories:
        if not (directory := parse_path(sweep_directory) / RECORD_DIRECTORY).exists():
            raise UserError(f"--reuse {sweep_directory} has no runs. Pass another sweep's --out.")
        records += map(_read_record, sorted(directory.glob("*.json")))
    return [record for record in records if "metrics" in record]


def collect_results(
    run_directory: StoragePath, metrics: dict[str, Any], task: Task, targets: np.ndarray
) -> TrialRecord:
    """Return `metrics` and the `outcomes` on the test rows, which have `targets`.

    With a fixed number of decisions in a row, `correct` has each row's accuracy. With yes/no
    labels, `said_yes` has each prediction. Records of recipe version 1 may have only these two.
    """
    table = read_table(run_directory / PREDICTIONS_FILE, is_tagging=False)
    predictions = parse_predictions(task, table)
    record: TrialRecord = {
        "metrics": {name: value for name, value in metrics.items() if name != "curve"},
        "outcomes": serialize_outcomes(task.count_outcomes(predictions, targets)),
        # `metrics["at_chance"]` is from the validation rows, which are often too few to tell.
        "at_chance": is_at_chance(task, _convert_to_logits(task, predictions), targets),
    }
    if task.name in ("classification", "multi-label"):
        fractions = map(float, table.get_column("correct"))
        record["correct"] = [int(value) if value.is_integer() else value for value in fractions]
    if isinstance(task, ClassificationTask) and task.is_yes_no:
        record["said_yes"] = predictions.tolist()
    return record


def _convert_to_logits(task: Task, predictions: np.ndarray) -> np.ndarray:
    logits = task.get_target_matrix(predictions) - 0.5
    if task.is_token_level:
        return to_object_array(np.split(logits, np.cumsum([*map(len, predictions)])[:-1]))
    return logits


def _read_record(path: StoragePath) -> TrialRecord:
    try:
        record = read_json(path)
    except ValueError:
        raise UserError(f"{path} is corrupt. Delete it to repeat that run.") from None
    check_format(record.get("format"), FORMAT_VERSION, path)
    return record
