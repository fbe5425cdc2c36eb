"""Select negatives so that both labels have the same distribution of lexical overlap.

Even the nearest negative is separable from its positive. So the labels' means of many
statistics of the metrics are constrained to be equal, and the assignment is solved by dual ascent.
The Lagrange multipliers and the residual imbalance carry over to the next block of pairs.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from electra_jax.corpus.nli.overlap import HASH_BITS

MIN_MATCH_RATE, TARGET_MATCH_RATE = 0.505, 0.52
FOURIER_FEATURE_COUNT, FOURIER_SCALE, QUANTILE_COUNT, SIGMOID_SLOPE = 32, 0.3, 4, 4
RIDGE = 0.02
WARMUP_ITERATIONS, MAX_ITERATIONS = 24, 60
DUAL_STEP_SIZE, MOMENTUM, DROP_COST_STEP_SIZE = 1.0, 0.5, 20.0
RESIDUAL_WEIGHT = 0.25
WORD_PENALTY, WORD_PSEUDOCOUNT = 0.7, 10


@dataclass(frozen=True)
class NegativeCandidates:
    """Candidate `i` is premise `premises[i]` with the hypothesis of positive `partners[i]`."""

    premises: np.ndarray
    partners: np.ndarray
    costs: np.ndarray
    metrics: np.ndarray
    word_deltas: sparse.csr_array
    """1 for a word that is shared only in the candidate, -1 for one shared only in the positive."""


class OverlapBalancer:
    def __init__(self, reference_metrics: np.ndarray, rng: np.random.Generator) -> None:
        """Fit the statistics to `reference_metrics`, which has a row for each sampled positive."""
        covariance = np.cov(reference_metrics.T)
        directions = rng.standard_normal((len(covariance), FOURIER_FEATURE_COUNT), np.float32)
        self._mean = reference_metrics.mean(axis=0)
        self._whitening = _compute_inverse_power(covariance, 0.5)
        self._frequencies = FOURIER_SCALE * _compute_inverse_power(covariance, 0.25) @ directions
        self._phases = 2 * np.pi * rng.random(FOURIER_FEATURE_COUNT, np.float32)
        levels = (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
        self._quantiles = np.quantile(reference_metrics, levels, axis=0).astype(np.float32)
        statistic_count = len(self._compute_statistics(reference_metrics[:1]))
        self._duals, self._residual = np.zeros((2, statistic_count), np.float32)
        self._word_residual, self._word_counts = np.zeros((2, 1 << HASH_BITS), np.float32)
        self._drop_cost: float | None = None

    def reset_residual(self) -> None:
        self._residual[:] = 0

    def assign_partners(
        self, candidates: NegativeCandidates, positive_metrics: np.ndarray, iterations: int
    ) -> np.ndarray:
        """Return each premise's partner, or its own index if it is dropped.

        Selects the assignment with the least imbalance among those that reach `MIN_MATCH_RATE`.
        """
        size = len(positive_metrics)
        deltas = self._compute_statistics(candidates.metrics)
        deltas -= self._compute_statistics(positive_metrics)[:, candidates.premises]
        sample = np.ascontiguousarray(deltas[:, ::4])
        precision = _compute_inverse_power(sample @ sample.T / sample.shape[1], 1)
        if self._drop_cost is None:
            self._drop_cost = float(np.median(candidates.costs))
            iterations = max(iterations, WARMUP_ITERATIONS)
        # Single words are balanced too: a shared "we" predicts one story, a shared "goal" does not.
        scales = np.sqrt(self._word_counts + WORD_PSEUDOCOUNT)
        word_penalties = WORD_PENALTY * self._word_residual / scales
        costs = candidates.costs + candidates.word_deltas @ word_penalties
        duals, velocity, drop_cost = self._duals, np.zeros_like(self._duals), self._drop_cost
        trials: list[tuple[float, float, int, np.ndarray, np.ndarray]] = []
        while len(trials) < iterations or (min(trials)[0] > 0 and len(trials) < MAX_ITERATIONS):
            partners = _solve_assignment(candidates, costs + duals @ deltas, drop_cost, size)
            is_selected = partners[candidates.premises] == candidates.partners
            imbalance = deltas @ is_selected.astype(np.float32)
            match_rate = is_selected.sum() / size
            gradient = (imbalance + RESIDUAL_WEIGHT * self._residual) / (TARGET_MATCH_RATE * size)
            shortfall, loss = max(MIN_MATCH_RATE - match_rate, 0), gradient @ precision @ gradient
            trials.append((shortfall, loss, len(trials), partners, imbalance))
            velocity = MOMENTUM * velocity + DUAL_STEP_SIZE * precision @ gradient
            duals = duals + velocity
            drop_cost += DROP_COST_STEP_SIZE * (TARGET_MATCH_RATE - match_rate)
        shortfall, *_, partners, imbalance = min(trials)
        # The multipliers diverge on an infeasible block, so they must not initialize the next.
        if shortfall == 0:
            self._duals, self._drop_cost = duals, drop_cost
        self._residual += imbalance
        word_deltas = candidates.word_deltas[partners[candidates.premises] == candidates.partners]
        self._word_residual += word_deltas.sum(axis=0)
        self._word_counts += abs(word_deltas).sum(axis=0)
        return partners

    def _compute_statistics(self, metrics: np.ndarray) -> np.ndarray:
        """Stack `metrics`, their products, sigmoids at quantiles and random Fourier features."""
        columns = np.ascontiguousarray(metrics.T)
        centered = columns - self._mean[:, None]
        # Bounded, so that a few outliers cannot dominate a product's mean.
        bounded = 2 * np.tanh(0.3 * self._whitening @ centered)
        products = (row * bounded[index:] for index, row in enumerate(bounded))
        sigmoids = (np.tanh(SIGMOID_SLOPE * (columns - q[:, None])) for q in self._quantiles)
        fourier_features = np.sin(self._frequencies.T @ centered + self._phases[:, None])
        return np.vstack([centered, *products, *sigmoids, fourier_features])


def _solve_assignment(
    candidates: NegativeCandidates, costs: np.ndarray, drop_cost: float, size: int
) -> np.ndarray:
    costs, diagonal = np.append(costs, np.full(size, drop_cost)), np.arange(size)
    # The solver reads zero as a missing edge, and may not terminate on non-integer weights.
    weights = np.rint((costs - costs.min()) * 8) + 1
    edges = np.append(candidates.premises, diagonal), np.append(candidates.partners, diagonal)
    return min_weight_full_bipartite_matching(sparse.csr_array((weights, edges)))[1]


def _compute_inverse_power(covariance: np.ndarray, power: float) -> np.ndarray:
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return (eigenvectors / (eigenvalues + RIDGE) ** power @ eigenvectors.T).astype(np.float32)
