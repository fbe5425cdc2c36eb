"""The `predict` command, for tables of any size, and `load_classifier`."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import InputPaths, lock_output_file
from electra_jax.common.storage import PathLike, StoragePath, parse_path
from electra_jax.corpus.files.in_memory import Data, open_as_file
from electra_jax.corpus.files.tables import (
    Table,
    get_output_format,
    rename_conflicts,
    stream_table,
    write_table,
)
from electra_jax.data.encoding import Texts
from electra_jax.hub.resolve import find_model
from electra_jax.hub.source import ModelSource
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning.finetuner_registry import get_finetuner_class
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import read_model_task
from electra_jax.tasks.finetuning.text_inputs import parse_texts, read_texts, select_text_columns
from electra_jax.training import devices, hosts


@dataclass(frozen=True)
class LoadedClassifier:
    task: Task
    forward: Callable[[Texts], np.ndarray]

    def logits(self, texts: Data) -> np.ndarray:
        """Return [examples, outputs], or for tagging a [words, tags] array for each example.

        `texts` is an in-memory table, or a list of strings, of pairs, or for tagging of word lists.
        """
        examples = parse_texts(texts, self.task)
        return (
            self.forward(examples) if examples else np.zeros((0, len(self.task.labels)), np.float32)
        )

    def predict(self, texts: Data) -> list:
        """Return each example's class, list of labels, score, or list of tags."""
        return self.task.decode_targets(self.task.predict_targets(self.logits(texts)))

    def predict_proba(self, texts: Data) -> np.ndarray:
        """Return probabilities in the shape of `logits`, in the order of `task.labels`."""
        return self.task.compute_probabilities(self.logits(texts))


def load_classifier(
    model: PathLike | ModelSource, runtime: Runtime | None = None
) -> LoadedClassifier:
    """Load a finetuned model into memory.

    Args:
        model: A directory that `finetune` or transformers saved, or a name on the Hub.
        runtime: Its `precision` sets the activation dtype.

    Returns:
        The classifier, with its `task` and the methods `predict`, `predict_proba` and `logits`.

    Raises:
        UserError: `model` does not exist, is unsupported or has no classification head.
    """
    devices.initialize_devices()
    source = model if isinstance(model, ModelSource) else find_model(model)
    task, compute = read_model_task(source), devices.choose_compute_config(runtime or Runtime())
    return LoadedClassifier(
        task, get_finetuner_class(source.model_type).load(source, task, compute)
    )


def predict(
    model: PathLike,
    file: Data,
    out: PathLike,
    text_columns: str | None = None,
    runtime: Runtime | None = None,
    *,
    overwrite: bool = False,
) -> StoragePath:
    """Copy each row of a table, in order, adding its prediction and class probabilities.

    Args:
        model: As for `load_classifier`.
        file: A table of texts, as a path or in memory.
        out: The output file, whose extension sets its format.
        text_columns: One or two column names, if they differ from those used in training.
        runtime: As for `load_classifier`.
        overwrite: Replace an `out` that came from other inputs.

    Returns:
        The path `out`.

    Raises:
        UserError: An input is invalid, or `out` exists and came from other inputs.
    """
    get_output_format(out)
    devices.initialize_devices()
    source = find_model(model)
    task = read_model_task(source)
    with open_as_file(file, "input") as path:
        tables = stream_table(path, keep_empty_rows=True, is_tagging=task.is_token_level)
        first = next(tables)
        columns = select_text_columns(first, task, text_columns)
        inputs: InputPaths = {"MODEL": source.files, "FILE": [path]}
        lock = lock_output_file(out, "predict", {"text_columns": columns}, inputs, overwrite)
        # With `overwrite`, an invalid model is refused before `out` is deleted.
        classifier = load_classifier(source, runtime) if overwrite else None
        with hosts.enter_on_primary_host(lock):
            if hosts.run_on_primary_host(parse_path(out).exists):
                log_info(f"{out} is already finished.")
                return parse_path(out)
            classifier = classifier or load_classifier(source, runtime)
            rows = _generate_output_rows(classifier, chain([first], tables), columns)
            if hosts.is_primary_host():
                added = task.prediction_columns
                write_table(out, [*rename_conflicts(first.columns, added), *added], rows)
            else:
                deque(rows, maxlen=0)
    return parse_path(out)


def _generate_output_rows(
    classifier: LoadedClassifier, tables: Iterator[Table], columns: tuple[str, ...]
) -> Iterator[list]:
    """Yield one output row for each input row. A row with an empty text has no prediction."""
    task, row_count, empty_count = classifier.task, 0, 0
    empty_prediction = [None] * len(task.prediction_columns)
    for table in tables:
        texts = read_texts(table, task, columns)
        examples = list(filter(None, texts))
        predictions = iter(
            task.build_prediction_rows(classifier.forward(examples), examples) if examples else ()
        )
        input_rows = zip(*map(table.get_values, table.columns), strict=True)
        for values, example in zip(input_rows, texts, strict=True):
            yield [*values, *(next(predictions) if example else empty_prediction)]
        row_count, empty_count = row_count + len(table), empty_count + len(texts) - len(examples)
        log_info(f"Predicted {row_count:,} rows")
    if empty_count:
        log_info(f"{empty_count:,} row(s) have an empty text, so their prediction is empty.")
