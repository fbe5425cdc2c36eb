"""Scores as functions of per-example weights, so that a bootstrap is one matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Float
from scipy import sparse

ExampleWeights = Float[np.ndarray, "samples examples"]


class Outcomes(Protocol):
    def compute_scores(self, weights: ExampleWeights) -> dict[str, Float[np.ndarray, " samples"]]:
        """Return each score, with each example counted `weights` times."""


@dataclass(frozen=True)
class ClassOutcomes:
    """The three matrices hold counts, and have the shape [examples, classes]."""

    classes: Sequence[str]
    true_positives: sparse.csr_array
    predicted: sparse.csr_array
    actual: sparse.csr_array
    correct_counts: np.ndarray
    decision_counts: np.ndarray
    f1_classes: Sequence[int] | None = None
    """The classes whose counts `f1` pools. With None, `f1` is the macro average."""
    averages_absent_classes: bool = False
    """Whether the macro average includes, as 0, a class that is neither predicted nor actual."""

    def compute_scores(self, weights: ExampleWeights) -> dict[str, np.ndarray]:
        hits, totals = 2 * weights @ self.true_positives, weights @ (self.predicted + self.actual)
        is_averaged = (totals > 0) | self.averages_absent_classes
        f1 = macro_f1 = divide(divide(hits, totals).sum(1), is_averaged.sum(1))
        if self.f1_classes is not None:
            f1 = divide(hits[:, self.f1_classes].sum(1), totals[:, self.f1_classes].sum(1))
        accuracy = divide(weights @ self.correct_counts, weights @ self.decision_counts)
        return {"accuracy": accuracy, "f1": f1, "macro_f1": macro_f1}


@dataclass(frozen=True)
class ValueOutcomes:
    predictions: np.ndarray
    targets: np.ndarray

    def compute_scores(self, weights: ExampleWeights) -> dict[str, np.ndarray]:
        ranks = (_compute_ranks(values, weights) for values in (self.predictions, self.targets))
        return {
            "spearman": correlate(*ranks, weights=weights),
            "pearson": correlate(self.predictions, self.targets, weights=weights),
            "mse": weights @ np.square(self.predictions - self.targets) / weights.sum(1),
        }


def count_class_outcomes(
    classes: Sequence[str],
    predictions: np.ndarray,
    targets: np.ndarray,
    example_ids: np.ndarray,
    f1_classes: Sequence[int] | None = None,
) -> ClassOutcomes:
    """Count decisions between class ids. `example_ids` has each decision's example, ascending."""
    shape, is_correct = (example_ids[-1] + 1, len(classes)), predictions == targets
    return ClassOutcomes(
        classes,
        count_pairs(example_ids[is_correct], targets[is_correct], shape),
        count_pairs(example_ids, predictions, shape),
        count_pairs(example_ids, targets, shape),
        np.bincount(example_ids, is_correct),
        np.bincount(example_ids),
        f1_classes,
    )


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return 0 where `denominator` is 0."""
    return np.divide(numerator, denominator, np.zeros(np.shape(numerator)), where=denominator > 0)


def correlate(*pair: np.ndarray, weights: ExampleWeights) -> np.ndarray:
    """Return the weighted Pearson correlation of `pair`, or 0 if either is constant."""
    weights = weights / weights.sum(1, keepdims=True)
    # Subtracting the first value makes a constant array exactly zero.
    x, y = (v - (weights * v).sum(1, keepdims=True) for v in (v - v[..., :1] for v in pair))
    return divide(
        (weights * x * y).sum(1), np.sqrt((weights * x * x).sum(1) * (weights * y * y).sum(1))
    )


def _compute_ranks(values: np.ndarray, weights: ExampleWeights) -> np.ndarray:
    """Return each value's rank in each weighted sample. Equal values get their mean rank."""
    distinct, inverse = np.unique(values, return_inverse=True)
    counts = weights @ count_pairs(np.arange(len(values)), inverse, (len(values), len(distinct)))
    return (np.cumsum(counts, 1) - counts / 2)[:, inverse]
