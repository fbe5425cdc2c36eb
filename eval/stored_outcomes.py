"""A trial's outcome on each test example, stored so that a report can resample any score."""

import base64
import io
import json
from typing import Any

import numpy as np
from scipy import sparse

from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.corpus.files.tables import Table
from electra_jax.tasks.finetuning.outcomes import ClassOutcomes, Outcomes, ValueOutcomes
from electra_jax.tasks.finetuning.tagging import to_object_array
from electra_jax.tasks.finetuning.task import Task

# These and the other fields of `ClassOutcomes` and `ValueOutcomes` name the stored arrays.
SPARSE_FIELDS = ("true_positives", "predicted", "actual")


def parse_predictions(task: Task, table: Table) -> np.ndarray:
    """Return the predictions in a test_predictions.csv, as `task.predict_targets` does."""
    cells = table.cells["prediction"]
    if task.is_token_level:
        return to_object_array(np.array(json.loads(cell)) for cell in cells)
    if task.name == "regression":
        return np.array(cells, float)
    if task.name == "multi-label":
        # A label may contain the separator of the `prediction` column.
        columns = [table.cells[f"p_{label}"] for label in task.labels]
        return (np.array(columns, float).T >= 0.5).astype(np.int32)
    ids = {normalize_label(label): index for index, label in enumerate(task.labels)}
    cell_ids = {cell: ids[normalize_label(cell)] for cell in set(cells)}
    return np.array([cell_ids[cell] for cell in cells])


def serialize_outcomes(outcomes: Outcomes) -> str:
    """Return a compressed .npz file in Base64."""
    arrays: dict[str, Any] = {k: v for k, v in vars(outcomes).items() if v is not None}
    for name in arrays.keys() & SPARSE_FIELDS:
        matrix = arrays[name].tocoo()
        arrays[name] = np.stack([matrix.data, matrix.row, matrix.col]).astype(np.int32)
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def deserialize_outcomes(text: str) -> Outcomes:
    with np.load(io.BytesIO(base64.b64decode(text))) as archive:
        values: dict[str, Any] = dict(archive)
    if "targets" in values:
        return ValueOutcomes(**values)
    shape = len(values["correct_counts"]), len(values["classes"])
    for name in SPARSE_FIELDS:
        counts, rows, columns = values[name]
        values[name] = sparse.csr_array((counts, (rows, columns)), shape)
    for name in values.keys() & {"classes", "f1_classes", "averages_absent_classes"}:
        values[name] = values[name].tolist()
    return ClassOutcomes(**values)
