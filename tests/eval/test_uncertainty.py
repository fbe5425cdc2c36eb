import numpy as np
import pytest
from scipy import stats

from electra_jax.eval.uncertainty import (
    ScoreSamples,
    apply_holm_correction,
    compute_bootstrap_means,
    estimate_statistic,
)


def build_score_samples(*groups):
    """Each group is [seeds, rows] of 0/1 correctness."""
    resampled = compute_bootstrap_means(np.stack([correct.mean(0) for correct in groups], 1))
    return [ScoreSamples(correct.mean(1), resampled[:, i]) for i, correct in enumerate(groups)]


def test_interval_with_one_seed_matches_binomial_interval():
    (scores,) = build_score_samples((np.arange(2000) < 1600)[None])
    expected = stats.binomtest(1600, 2000).proportion_ci(method="wilson")
    assert estimate_statistic(np.positive, scores).compute_interval() == pytest.approx(
        expected, abs=0.0015
    )


def test_difference_without_row_variance_matches_welch_test():
    a, b = np.array([0.80, 0.83, 0.79]), np.array([0.70, 0.78, 0.72, 0.75])
    actual = estimate_statistic(
        np.subtract, ScoreSamples(a, np.zeros(9)), ScoreSamples(b, np.zeros(9))
    )
    expected = stats.ttest_ind(a, b, equal_var=False)
    assert actual.compute_p_value() == pytest.approx(expected.pvalue)
    assert actual.compute_interval() == pytest.approx(expected.confidence_interval())


def test_paired_difference_matches_mcnemar_test():
    a = np.arange(4000) < 3000
    b = (np.arange(4000) >= 40) & (np.arange(4000) < 3020)
    actual = estimate_statistic(np.subtract, *build_score_samples(a[None], b[None]))
    assert stats.norm.isf(actual.compute_p_value() / 2) == pytest.approx(
        (40 - 20) / np.sqrt(40 + 20), rel=0.06
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed_deviations", [(0, 0), (0.3, 0.3), (0.5, 0.1)])
def test_interval_coverage_and_false_positive_rate_are_nominal(seed_deviations):
    rng, trials, rows = np.random.default_rng(0), 600, 300
    # Row difficulty is shared by all models, and a seed shifts every margin of its run.
    noise = rng.normal(size=(trials, 2, 3, 1)) * np.array(seed_deviations)[:, None, None]
    margins = rng.normal(size=(trials, 1, 1, rows)) + rng.normal(size=(trials, 2, 3, rows)) + noise
    groups = build_score_samples(*(margins > 0).reshape(-1, 3, rows))
    pairs = zip(groups[::2], groups[1::2], strict=True)
    assert (
        np.mean([estimate_statistic(np.subtract, *pair).compute_p_value() < 0.05 for pair in pairs])
        <= 0.06
    )
    intervals = np.array(
        [estimate_statistic(np.positive, group).compute_interval() for group in groups]
    )
    assert 0.94 <= np.mean((intervals[:, 0] <= 0.5) & (intervals[:, 1] >= 0.5)) < 1


def test_identical_runs_have_p_value_one():
    correct = np.tile(np.arange(50) % 3 > 0, (3, 1))
    assert (
        estimate_statistic(np.subtract, *build_score_samples(correct, correct)).compute_p_value()
        == 1
    )


def test_holm_correction_matches_worked_example():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )
    assert apply_holm_correction([]) == []
