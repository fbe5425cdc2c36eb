"""What a finetuning run writes: metrics, the model with its card, predictions and the report."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from electra_jax import __version__
from electra_jax.common.score_text import format_scores
from electra_jax.common.storage import StoragePath
from electra_jax.corpus.files.examples import Examples
from electra_jax.corpus.files.tables import rename_conflicts, write_table
from electra_jax.hub.model_card import build_eval_results, write_model_card
from electra_jax.hub.source import ModelSource
from electra_jax.settings.finetune import FinetuneSettings
from electra_jax.tasks.finetuning import comparison
from electra_jax.tasks.finetuning.comparison import ScoredSplit
from electra_jax.tasks.finetuning.finetuner import FinetuningResult
from electra_jax.tasks.finetuning.report import REPORT_FILE, write_report
from electra_jax.tasks.finetuning.splits import DataSplits
from electra_jax.tasks.finetuning.task import Task
from electra_jax.tasks.finetuning.task_registry import serialize_task
from electra_jax.training.runner import RunOutputs

PREDICTIONS_FILE, BASELINE_ROWS_FILE = "test_predictions.csv", "baseline_rows.jsonl"
OUTPUT_FILES = PREDICTIONS_FILE, BASELINE_ROWS_FILE, REPORT_FILE


def build_run_outputs(
    source: ModelSource,
    data: DataSplits,
    settings: FinetuneSettings,
    result: FinetuningResult,
    extra_metrics: dict[str, Any],
    writes_report: bool,
) -> RunOutputs:
    task, train, logits = data.task, data.splits["train"], result.logits
    names: list[str] = [name for name in ("test", "valid") if name in logits]
    splits = {name: data.splits[name] for name in names if data.splits[name].has_several_classes}
    scores = {
        k: comparison.compute_split_scores(task, v, logits[k], train) for k, v in splits.items()
    }
    recipe = {
        "name": "as-published" if settings.as_published else "default",
        "model": source.name,
        **asdict(settings),
        **result.recipe,
        "task": task.name,
        "training_examples": len(train),
        "version": __version__,
    }
    metrics: dict[str, Any] = {
        **scores,
        "labels": task.labels,
        "score_names": task.score_names,
        **extra_metrics,
    }
    metrics |= {"evaluation_copies": data.evaluation_copies, "recipe": recipe, **result.history}
    file_writers = {}
    if data.test_examples:
        arguments = task, data.test_examples, data.splits["test"].targets, logits["test"]
        file_writers[PREDICTIONS_FILE] = partial(write_scored_predictions, *arguments)
    if writes_report and splits:
        metrics["comparison"] = comparison.compare_with_baseline(task, splits, logits, train)
        lines = {"test": data.test_examples.lines if data.test_examples else None}
        scored = {
            name: ScoredSplit(
                split, logits[name], lines.get(name), scores[name], metrics["comparison"][name]
            )
            for name, split in splits.items()
        }
        file_writers[REPORT_FILE] = partial(write_report, f"{source.name}, finetuned", task, scored)
        file_writers[BASELINE_ROWS_FILE] = partial(_write_baseline_rows, data)

    def write_model(directory: Path) -> None:
        result.write_model(directory)
        _write_card(directory, source, task, metrics)

    return RunOutputs(metrics, {"model": write_model}, file_writers)


def write_scored_predictions(
    task: Task, examples: Examples, targets: np.ndarray, logits: np.ndarray, path: StoragePath
) -> None:
    """Write each example's prediction, its accuracy or its error, and its input."""
    pairs = zip(task.predict_targets(logits), targets, strict=True)
    is_regression = task.name == "regression"
    quality = [float(x - y if is_regression else np.mean(x == y)) for x, y in pairs]
    columns = [*task.prediction_columns, "error" if is_regression else "correct", "line"]
    input_columns = [*examples.text_columns, *examples.label_columns]
    inputs = zip(*map(examples.table.get_values, input_columns), strict=True)
    predictions = task.build_prediction_rows(logits, examples.texts)
    rows = zip(predictions, quality, examples.lines, inputs, strict=True)
    values = ([*outputs, value, line, *cells] for outputs, value, line, cells in rows)
    write_table(path, columns + rename_conflicts(input_columns, columns), values)


def _write_baseline_rows(data: DataSplits, path: StoragePath) -> None:
    examples, indices = (
        data.train_examples,
        comparison.sample_baseline_rows(data.task, len(data.train_rows)),
    )
    table = examples.table.take(data.train_rows[indices].tolist())
    columns = [*examples.text_columns, *examples.label_columns]
    write_table(path, columns, zip(*map(table.get_values, columns), strict=True))


def _write_card(directory: Path, source: ModelSource, task: Task, metrics: dict[str, Any]) -> None:
    # A local path would disclose the user's directory names.
    recipe = metrics["recipe"] | {"model": source.hub_name or Path(source.name).name}
    scores = {name: metrics[name] for name in ("test", "valid") if name in metrics}
    is_loadable = recipe["head"] == "standard" and source.is_transformer
    paragraphs = [
        f"An encoder finetuned for {task.name} on {recipe['training_examples']:,} examples."
    ]
    if metrics["at_chance"]:
        paragraphs.append("**This model is at chance. It has not learned its task.**")
    # The description of a binary F1 contains a label, which must not become markup.
    descriptions = {
        k: "F1" if k == "f1" and task.is_binary else v for k, v in task.score_names.items()
    }
    paragraphs += [
        f"{k.capitalize()} set: {format_scores(v, descriptions)}." for k, v in scores.items()
    ]
    if is_loadable:
        paragraphs.append(f'Run it with transformers\' `pipeline("{task.pipeline_tag}")`.')
    else:
        paragraphs.append(
            "Run it with `electra-jax predict`. transformers does not have its head, so `pipeline` "
            "fails to load it."
        )
    split = next(iter(scores), None)
    results = {name: scores[split][name] for name in task.score_names} if split else {}
    sections = {"Task": serialize_task(task), "Scores": scores, "Recipe": recipe}
    write_model_card(
        directory,
        f"{task.name.capitalize()} model",
        "\n\n".join(paragraphs),
        sections | ({"Lexical baseline": metrics["comparison"]} if "comparison" in metrics else {}),
        language=recipe["language"] or source.metadata.get("language"),
        base_model=source.hub_name,
        pipeline_tag=task.pipeline_tag,
        library_name="transformers" if is_loadable else None,
        model_name=f"{recipe['model']}-{task.name}",
        eval_results=build_eval_results(task.pipeline_tag, f"{split}-set", results) or None,
    )
