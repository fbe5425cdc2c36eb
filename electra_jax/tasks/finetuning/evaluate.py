"""The `evaluate` command."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info, log_warning
from electra_jax.common.run_directory import lock_output_directory
from electra_jax.common.storage import PathLike, parse_path, write_json
from electra_jax.corpus.files.examples import Examples, read_examples_for_model
from electra_jax.corpus.files.in_memory import Data, open_as_file
from electra_jax.corpus.files.label_values import normalize_label
from electra_jax.hub.resolve import find_model
from electra_jax.hub.source import ModelSource
from electra_jax.settings.runtime import Runtime
from electra_jax.tasks.finetuning import comparison
from electra_jax.tasks.finetuning.comparison import ScoredSplit
from electra_jax.tasks.finetuning.predict import load_classifier
from electra_jax.tasks.finetuning.report import REPORT_FILE, write_report
from electra_jax.tasks.finetuning.run_outputs import BASELINE_ROWS_FILE
from electra_jax.tasks.finetuning.splits import Split
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import read_model_task
from electra_jax.training import devices, hosts
from electra_jax.training.runner import METRICS_FILE


def evaluate(
    model: PathLike,
    files: Data | Sequence[Data],
    out: PathLike | None = None,
    runtime: Runtime | None = None,
    *,
    train: Data | None = None,
    text_columns: str | None = None,
    label_columns: str | None = None,
    overwrite: bool = False,
) -> dict[str, dict[str, float]]:
    """Score a finetuned model on labeled data.

    Args:
        model: A directory that `finetune` or transformers saved, or a name on the Hub.
        files: A path or an in-memory table, or a list of them.
        out: A directory for `report.html` and `metrics.json`. Default: write nothing.
        runtime: Its `precision` sets the activation dtype.
        train: The rows for the report's lexical baseline. Default: those stored in a run directory.
        text_columns: One or two column names, if they differ from those used in training.
        label_columns: The label column, or several 0/1 columns.
        overwrite: Replace the outputs of another evaluation in `out`.

    Returns:
        The scores for each path. An in-memory table is `data`, or in a list `data 1` and so on.

    Raises:
        UserError: An input is invalid, has a class that the model lacks, or has only one class.
    """
    options: dict[str, Any] = {"text_columns": text_columns, "label_columns": label_columns}
    results = run_evaluation(model, files, out, runtime, train, overwrite, bool(out), **options)
    return results["scores"]


def run_evaluation(
    model: PathLike,
    files: Data | Sequence[Data],
    out: PathLike | None,
    runtime: Runtime | None,
    train: Data | None,
    overwrite: bool,
    trains_baseline: bool,
    **columns: str | None,
) -> dict[str, Any]:
    """Return the contents of `evaluate`'s `metrics.json`."""
    devices.initialize_devices()
    source = find_model(model)
    task = read_model_task(source)
    read_split = partial(
        _read_split,
        task,
        text_columns=columns["text_columns"],
        label_columns=columns["label_columns"],
    )
    with ExitStack() as stack:
        paths = {k: stack.enter_context(open_as_file(v, k)) for k, v in _name_inputs(files).items()}
        examples = {name: read_split(path) for name, path in paths.items()}
        splits = {name: split for name, (split, _) in examples.items()}
        if name := next((k for k, split in splits.items() if not split.has_several_classes), None):
            raise UserError(f"{name} holds only one class, so it has no score. Use `predict`.")
        if train is not None:
            train_path = stack.enter_context(open_as_file(train, "train"))
            train_split: Split | None = read_split(train_path)[0]
        else:
            train_path = _find_baseline_rows(source)
            train_split = _read_split(task, train_path)[0] if train_path else None
        classifier = load_classifier(source, runtime)
        if out:
            inputs = {"MODEL": source.files, "FILE": list(paths.values())}
            inputs["--train"] = [train_path] if train_path else []
            outputs = REPORT_FILE, METRICS_FILE
            lock = lock_output_directory(
                out, "evaluate", columns, inputs, outputs, overwrite=overwrite
            )
            stack.enter_context(hosts.enter_on_primary_host(lock))
        logits = {name: classifier.forward(split.texts) for name, split in splits.items()}
        scores = {
            k: comparison.compute_split_scores(task, v, logits[k], train_split)
            for k, v in splits.items()
        }
        for name, split in splits.items():
            if count := len(
                set(split.texts).intersection(train_split.texts if train_split else ())
            ):
                log_warning(
                    f"{count:,} text(s) of {name} are training rows, so it scores too high."
                )
        baseline_split = train_split if trains_baseline else None
        comparisons = comparison.compare_with_baseline(task, splits, logits, baseline_split)
        results = {"scores": scores, "score_names": task.score_names, "comparison": comparisons}
        if out and hosts.is_primary_host():
            scored = {
                name: ScoredSplit(split, logits[name], lines, scores[name], comparisons[name])
                for name, (split, lines) in examples.items()
            }
            write_report(source.name, task, scored, parse_path(out) / REPORT_FILE)
            write_json(parse_path(out) / METRICS_FILE, results)
    return results


def _name_inputs(files: Data | Sequence[Data]) -> dict[str, Data]:
    is_list = isinstance(files, list | tuple) and not any(isinstance(x, Mapping) for x in files)
    items: Any = files if is_list else [files]
    if not items:
        raise UserError("Give at least one file to evaluate.")
    table_names = [f"data {number}" for number in range(1, len(items) + 1)] if is_list else ["data"]
    pairs = zip(table_names, items, strict=True)
    return {os.fspath(x) if isinstance(x, str | os.PathLike) else name: x for name, x in pairs}


def _find_baseline_rows(source: ModelSource) -> PathLike | None:
    """Return the training rows that `finetune` stored, if `source` is a run's model."""
    path = parse_path(source.name)
    run = path.parent if path.name == "model" and (path / "config.json").exists() else path
    has_rows = source.hub_name is None and (run / BASELINE_ROWS_FILE).exists()
    return run / BASELINE_ROWS_FILE if has_rows else None


def _read_split(
    task: Task, path: PathLike, text_columns: str | None = None, label_columns: str | None = None
) -> tuple[Split, list[int]]:
    """Return the examples in `path`, and their line numbers."""
    stored = task.label_values or task.labels, task.text_columns, task.label_columns
    examples = read_examples_for_model(path, task.name, *stored, text_columns, label_columns)
    return Split(
        examples.texts, task.encode_targets(_resolve_label_ids(task, examples))
    ), examples.lines


def _resolve_label_ids(task: Task, examples: Examples) -> Examples:
    """Read integer labels as output indices, if the model came without its data's own values."""
    names = {str(index): label for index, label in enumerate(task.labels)}
    values = {value: normalize_label(value) for value in set(chain.from_iterable(examples.labels))}
    has_names = task.name != "multi-label" or examples.has_label_lists
    has_names = has_names and task.name != "regression" and not task.text_columns
    if not (
        has_names and set(values.values()) <= names.keys() - set(map(normalize_label, task.labels))
    ):
        return examples
    mapping = ", ".join(f"{index}={label}" for index, label in list(names.items())[:20])
    log_info(f"{examples.table.path}: reading the labels as the model's ids ({mapping}).")
    return replace(
        examples, labels=[tuple(names[values[x]] for x in row) for row in examples.labels]
    )
