"""A model's scores on one data set, with bootstrap intervals and the lexical baseline's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from electra_jax.common.logging import log_info
from electra_jax.tasks.finetuning.outcomes import Outcomes
from electra_jax.tasks.finetuning.splits import Split
from electra_jax.tasks.finetuning.task import Task

BOOTSTRAP_SAMPLE_COUNT, MAX_WEIGHTS_PER_CHUNK = 1000, 2_000_000
# The baseline is trained on a sample of a larger training set. Tagging has a target for each word.
MAX_BASELINE_EXAMPLES, MAX_BASELINE_TAGGED_TEXTS = 20_000, 5000

# The SVM's memory is linear in the number of classes, and the CRF's time is quadratic.
MAX_BASELINE_CLASSES, MAX_BASELINE_TAGS = 500, 150


@dataclass(frozen=True)
class ScoredSplit:
    data: Split
    logits: np.ndarray
    lines: Sequence[int] | None
    scores: dict[str, float]
    comparison: dict[str, Any]
    """`intervals` for each score; with a baseline, also `baseline` and `difference`."""


def get_max_baseline_labels(task: Task) -> int:
    return MAX_BASELINE_TAGS if task.is_token_level else MAX_BASELINE_CLASSES


def sample_baseline_rows(task: Task, row_count: int) -> np.ndarray:
    limit = MAX_BASELINE_TAGGED_TEXTS if task.is_token_level else MAX_BASELINE_EXAMPLES
    return np.sort(np.random.default_rng(0).permutation(row_count)[:limit])


def compute_split_scores(task: Task, split: Split, logits: np.ndarray, train: Split | None) -> dict:
    """Without `train`, the majority class is that of `split` itself."""
    constant = task.predict_constant((train or split).targets, split.targets)
    scores = task.compute_scores(logits, split.targets)
    if "accuracy" in scores:
        scores["majority_accuracy"] = task.score_predictions(constant, split.targets)["accuracy"]
    return scores | {"examples": len(split)}


def compare_with_baseline(
    task: Task, splits: Mapping[str, Split], logits: Mapping[str, np.ndarray], train: Split | None
) -> dict[str, dict[str, Any]]:
    """Return each split's `ScoredSplit.comparison`. The baseline is trained once, on `train`."""
    if train and len(task.labels) > (max_label_count := get_max_baseline_labels(task)):
        log_info(f"There is no lexical baseline for more than {max_label_count} labels.")
        train = None
    if train and splits:
        train = train.take(sample_baseline_rows(task, len(train)))
        log_info(f"Training the lexical baseline on {len(train):,} examples")
        texts = [text for split in splits.values() for text in split.texts]
        bounds = np.cumsum(list(map(len, splits.values())))[:-1]
        baseline = np.split(task.predict_baseline(train.texts, train.targets, texts), bounds)
    comparisons: dict[str, dict[str, Any]] = {}
    for index, (name, split) in enumerate(splits.items()):
        outcomes = task.count_outcomes(task.predict_targets(logits[name]), split.targets)
        samples = _bootstrap_scores(outcomes, len(split))
        comparisons[name] = {"intervals": {k: _compute_interval(v) for k, v in samples.items()}}
        if train:
            baseline_outcomes = task.count_outcomes(baseline[index], split.targets)
            baseline_samples = _bootstrap_scores(baseline_outcomes, len(split))
            differences = samples[task.primary_score] - baseline_samples[task.primary_score]
            comparisons[name]["baseline"] = {
                "name": task.baseline_name,
                "training_examples": len(train),
                "scores": {k: float(v[0]) for k, v in baseline_samples.items()},
                "intervals": {k: _compute_interval(v) for k, v in baseline_samples.items()},
            }
            comparisons[name]["difference"] = {
                "score": task.primary_score,
                "value": float(differences[0]),
                "interval": _compute_interval(differences),
            }
    return comparisons


def _bootstrap_scores(outcomes: Outcomes, example_count: int) -> dict[str, np.ndarray]:
    """Return each score on the examples themselves, and then on each resample.

    The resamples depend only on `example_count`, so two systems' scores are paired.
    """
    rng, chunk_size = np.random.default_rng(0), max(1, MAX_WEIGHTS_PER_CHUNK // example_count)
    chunks = [outcomes.compute_scores(np.ones((1, example_count)))]
    for start in range(0, BOOTSTRAP_SAMPLE_COUNT, chunk_size):
        shape = min(chunk_size, BOOTSTRAP_SAMPLE_COUNT - start), example_count
        weights = [
            np.bincount(row, minlength=shape[1]) for row in rng.integers(shape[1], size=shape)
        ]
        chunks.append(outcomes.compute_scores(np.array(weights, float)))
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _compute_interval(samples: np.ndarray) -> list[float]:
    return np.quantile(samples[1:], [0.025, 0.975]).tolist()
