"""Confidence intervals and tests that combine the variance from test rows and from seeds.

The first is a bootstrap in which every run has the same resampled rows, so comparisons are
paired. A bootstrap over three seeds would be far too narrow, so the second is a jackknife with
Student's t quantiles. The two margins add in quadrature.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

RESAMPLE_COUNT = 1000
ALPHA = 0.05
MIN_P_VALUE = 1e-12
MAX_CHUNK_ELEMENTS = 2**23


@dataclass(frozen=True)
class ScoreSamples:
    """One score of the runs that differ only in their seed."""

    by_seed: np.ndarray
    by_resample: np.ndarray
    """The mean over seeds on each resampled test set."""


@dataclass(frozen=True)
class Estimate:
    value: float
    row_variance: float
    seed_variance: float
    degrees_of_freedom: float

    def compute_margin(self, alpha: float = ALPHA) -> float:
        z, t = ndtri(alpha / 2), stdtrit(self.degrees_of_freedom, alpha / 2)
        return math.sqrt(z**2 * self.row_variance + t**2 * self.seed_variance)

    def compute_interval(self, low: float = -math.inf, high: float = math.inf) -> tuple[float, ...]:
        """Return the 95% interval, clipped to [`low`, `high`]."""
        margin = self.compute_margin()
        return max(low, self.value - margin), min(high, self.value + margin)

    def compute_p_value(self) -> float:
        """Return the alpha at which the interval's bound is zero."""

        def compute_residual(log_alpha: float) -> float:
            return self.compute_margin(math.exp(log_alpha)) - abs(self.value)

        if abs(self.value) < MIN_P_VALUE:
            return 1.0
        if compute_residual(math.log(MIN_P_VALUE)) <= 0:
            return MIN_P_VALUE
        return math.exp(brentq(compute_residual, math.log(MIN_P_VALUE), 0))


def generate_resample_weights(row_count: int) -> Iterator[np.ndarray]:
    """Yield chunks of [resamples, rows] counts. Equal row counts get equal resamples."""
    rng = np.random.default_rng(0)
    for chunk in batched(range(RESAMPLE_COUNT), max(1, MAX_CHUNK_ELEMENTS // row_count)):
        resamples = (rng.integers(row_count, size=row_count) for _ in chunk)
        yield np.array([np.bincount(rows, minlength=row_count) for rows in resamples], np.float32)


def compute_bootstrap_means(columns: np.ndarray) -> np.ndarray:
    """Map `columns` [rows, k] to [RESAMPLE_COUNT, k]."""
    columns, row_count = columns.astype(np.float32, copy=False), len(columns)
    sums = [weights @ columns for weights in generate_resample_weights(row_count)]
    return np.concatenate(sums).astype(float) / row_count


def estimate_statistic(statistic: Callable[..., np.ndarray], *groups: ScoreSamples) -> Estimate:
    """Estimate `statistic`, an elementwise function of the mean scores of `groups`."""
    means = [group.by_seed.mean(keepdims=True) for group in groups]
    variances, denominator = [], 0.0
    for index, group in enumerate(groups):
        if (seed_count := len(group.by_seed)) > 1:
            jackknife_means = (group.by_seed.sum() - group.by_seed) / (seed_count - 1)
            arguments = np.broadcast_arrays(*means[:index], jackknife_means, *means[index + 1 :])
            variances.append((seed_count - 1) * float(statistic(*arguments).var()))
            denominator += variances[-1] ** 2 / (seed_count - 1)  # Welch-Satterthwaite.
    return Estimate(
        value=float(statistic(*means)[0]),
        row_variance=float(statistic(*(group.by_resample for group in groups)).var(ddof=1)),
        seed_variance=sum(variances),
        degrees_of_freedom=sum(variances) ** 2 / denominator if denominator else 1,
    )


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    scaled = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.maximum.accumulate(scaled).clip(max=1)
    return adjusted.tolist()
