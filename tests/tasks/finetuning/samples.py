"""Generated data sets and model outputs for each task."""

import numpy as np

from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.multi_label import MultiLabelTask
from electra_jax.tasks.finetuning.regression import RegressionTask
from electra_jax.tasks.finetuning.tagging import TaggingTask, to_object_array
from tests.samples import SYLLABLES

TASKS = {
    "classification": ClassificationTask(("text",), ("a", "b", "c")),
    "multi-label": MultiLabelTask(("text",), ("a", "b", "c")),
    "regression": RegressionTask(("text",), ("score",)),
    "tagging": TaggingTask(("tokens",), ("O", "B-PER", "I-PER")),
}
CLASS_FREQUENCIES = 0.6, 0.3, 0.1


def generate_outputs(task_name, count, signal, seed=0):
    """Return a task, logits that are `signal` times the targets plus unit noise, and targets."""
    task, rng = TASKS[task_name], np.random.default_rng(seed)
    if task_name == "tagging":
        ids = [rng.choice(3, rng.integers(1, 7), p=CLASS_FREQUENCIES) for _ in range(count)]
        logits = to_object_array(signal * np.eye(3)[x] + rng.normal(size=(len(x), 3)) for x in ids)
        return task, logits, to_object_array(np.array(task.labels)[x] for x in ids)
    targets = {
        "classification": rng.choice(3, count, p=CLASS_FREQUENCIES),
        "multi-label": np.int32(rng.random((count, 3)) < CLASS_FREQUENCIES),
        "regression": rng.integers(4, size=count).astype(float),
    }[task_name]
    matrix = task.get_target_matrix(targets)
    return task, signal * matrix + rng.normal(size=matrix.shape), targets


def generate_rows(task_name, count, seed):
    """Return rows of eight words, of which the first four, or in tagging each, give the label."""
    rng, rows = np.random.default_rng(seed), []
    for index in range(count):
        key = index % 3
        words = [SYLLABLES[key]] * 4 + rng.choice(SYLLABLES[3:], 4).tolist()
        text = " ".join(words)
        tokens = rng.permutation(words).tolist()
        tags = [("B-PER", "B-LOC", "O")[key] if x == SYLLABLES[key] else "O" for x in tokens]
        row = {
            "classification": {"text": text, "label": key},
            "multi-label": {"text": text, "labels": (["a"], ["a", "b"], ["c"])[key]},
            "regression": {"text": text, "score": 100.5 + 10 * key},
            "tagging": {"tokens": tokens, "tags": tags},
        }
        rows.append(row[task_name])
    return rows
