"""The HTML report of `finetune` and `evaluate`."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from electra_jax.common import reporting
from electra_jax.common.reporting import Block, DataTable, Heading, Paragraph, Plot, Verdict
from electra_jax.common.score_text import describe_difference, format_score
from electra_jax.common.storage import PathLike
from electra_jax.tasks.finetuning.chance import is_at_chance
from electra_jax.tasks.finetuning.comparison import (
    BOOTSTRAP_SAMPLE_COUNT,
    ScoredSplit,
    get_max_baseline_labels,
)
from electra_jax.tasks.finetuning.outcomes import ClassOutcomes, divide
from electra_jax.tasks.finetuning.task import Task

REPORT_FILE = "report.html"
MAX_CLASS_ROWS, MAX_CONFUSION_CLASSES, MAX_ERROR_ROWS = 100, 20, 20
MAX_TEXT_CHARACTERS, MAX_PLOT_POINTS = 500, 2000


def write_report(model: str, task: Task, splits: Mapping[str, ScoredSplit], path: PathLike) -> None:
    method = (
        f"Task: {task.name}. Brackets hold 95% intervals from {BOOTSTRAP_SAMPLE_COUNT:,} resamples "
        "of the examples. They exclude the variation between training seeds."
    )
    blocks: list[Block] = [Paragraph(method)]
    for name, split in splits.items():
        blocks += [Heading(f"{name}: {len(split.data):,} examples"), *_build_blocks(task, split)]
    reporting.write_page(path, f"Evaluation of {model}", blocks)


def _build_blocks(task: Task, split: ScoredSplit) -> Iterator[Block]:
    targets, predictions = split.data.targets, task.predict_targets(split.logits)
    if is_at_chance(task, split.logits, targets):
        yield Verdict("The model is at chance: it has not learned this task.", False)
    if baseline := split.comparison.get("baseline"):
        is_significant = split.comparison["difference"]["interval"][0] > 0
        yield Verdict(describe_difference(split.comparison, task.score_names), is_significant)
    systems = {"model": {"scores": split.scores, **split.comparison}}
    if baseline:
        systems[f"{baseline['name']} on {baseline['training_examples']:,} examples"] = baseline
    rows = [
        [system, *(format_score(k, v["scores"][k], v["intervals"][k]) for k in task.score_names)]
        for system, v in systems.items()
    ]
    yield DataTable(["", *task.score_names.values()], rows)
    if not baseline:
        yield Paragraph(
            "A lexical baseline needs the model's training rows (--train), and at most "
            f"{get_max_baseline_labels(task)} labels."
        )
    if isinstance(outcomes := task.count_outcomes(predictions, targets), ClassOutcomes):
        yield Paragraph("Scores for each class, most frequent first:")
        yield _build_class_table(outcomes)
        if task.name != "multi-label":
            yield Paragraph("Confusion matrix. Rows are true labels, and columns are predictions:")
            yield _build_confusion_table(task, predictions, targets)
    else:
        yield _plot_values(predictions, targets)
    yield from _build_error_blocks(task, split, predictions)


def _build_class_table(outcomes: ClassOutcomes) -> DataTable:
    """The last four columns are each class's one-versus-rest confusion counts."""
    hits, predicted, actual = (
        np.asarray(matrix.sum(0), float)
        for matrix in (outcomes.true_positives, outcomes.predicted, outcomes.actual)
    )
    fractions = divide(hits, predicted), divide(hits, actual), divide(2 * hits, predicted + actual)
    counts = actual, hits, predicted - hits, actual - hits
    rows = [
        [
            outcomes.classes[i],
            *(f"{x[i]:.1%}" for x in fractions),
            *(f"{x[i]:,.0f}" for x in counts),
        ]
        for i in np.argsort(-actual, kind="stable")[:MAX_CLASS_ROWS].tolist()
    ]
    columns = "precision", "recall", "F1", "support", "true positives", "false positives"
    return DataTable(["class", *columns, "false negatives"], rows)


def _build_confusion_table(task: Task, predictions: np.ndarray, targets: np.ndarray) -> DataTable:
    true_labels, predicted_labels = (
        np.concatenate([np.atleast_1d(labels) for labels in task.decode_targets(values)]).tolist()
        for values in (targets, predictions)
    )
    frequent = Counter(true_labels + predicted_labels).most_common(MAX_CONFUSION_CLASSES)
    labels = sorted(label for label, _ in frequent)
    counts = Counter(zip(true_labels, predicted_labels, strict=True))
    return DataTable(["", *labels], [[row, *(counts[row, x] for x in labels)] for row in labels])


def _plot_values(predictions: np.ndarray, targets: np.ndarray) -> Plot:
    figure, (axes,) = reporting.create_figure()
    stride = len(targets) // MAX_PLOT_POINTS + 1
    axes.scatter(targets[::stride], predictions[::stride], s=9, alpha=0.5, linewidths=0)
    axes.plot(*[[targets.min(), targets.max()]] * 2, color="gray", linewidth=1)
    axes.set(xlabel="true score", ylabel="prediction")
    return Plot(figure, "Predictions against true scores. A perfect model is on the gray line.")


def _build_error_blocks(task: Task, split: ScoredSplit, predictions: np.ndarray) -> Iterator[Block]:
    targets = split.data.targets
    order = np.argsort(-task.compute_example_losses(split.logits, targets), kind="stable").tolist()
    errors = [i for i in order if not np.array_equal(predictions[i], targets[i])][:MAX_ERROR_ROWS]
    rows = []
    for index in errors:
        texts, line = split.data.texts[index], split.lines[index] if split.lines else None
        expected, actual = (
            task.decode_targets(x[index : index + 1])[0] for x in (targets, predictions)
        )
        if task.is_token_level:
            wrong = [(w, a, b) for w, a, b in zip(texts, expected, actual, strict=True) if a != b]
            expected, actual = ([f"{error[0]}/{error[i]}" for error in wrong] for i in (1, 2))
        text = (" " if task.is_token_level else " ‖ ").join(texts)
        rows.append([line, *map(_format_value, (text, expected, actual))])
    if rows:
        yield Paragraph("The errors with the highest loss. Some may be labeling mistakes:")
        yield DataTable(["line", "text", "true", "predicted"], rows)


def _format_value(value: str | float | list[str]) -> str:
    if isinstance(value, float | int):
        return f"{value:.4g}"
    text = value if isinstance(value, str) else ", ".join(value) or "(none)"
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[:MAX_TEXT_CHARACTERS]}…"
