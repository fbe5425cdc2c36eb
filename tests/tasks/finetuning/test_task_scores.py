import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.utils import compute_class_weight

from electra_jax.tasks.finetuning.classification import ClassificationTask
from electra_jax.tasks.finetuning.multi_label import MultiLabelTask
from electra_jax.tasks.finetuning.regression import RegressionTask
from tests.tasks.finetuning.samples import TASKS, generate_outputs


@pytest.mark.parametrize(
    ("labels", "average"),
    [(("a", "b", "c"), "macro"), (("a", "b"), "macro"), (("0", "1"), "binary")],
)
def test_classification_scores_match_scikit_learn(labels, average):
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(size=(500, len(labels))), rng.integers(len(labels), size=500)
    assert ClassificationTask(("text",), labels).compute_scores(logits, targets) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, logits.argmax(1)),
            "f1": metrics.f1_score(targets, logits.argmax(1), average=average),
            "macro_f1": metrics.f1_score(targets, logits.argmax(1), average="macro"),
            "loss": metrics.log_loss(targets, softmax(logits, 1)),
        }
    )


def test_multi_label_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    logits, targets = rng.normal(size=(500, 3)), rng.integers(2, size=(500, 3))
    task = MultiLabelTask(("text",), ("a", "b", "c"))
    assert task.compute_scores(logits, targets) == pytest.approx(
        {
            "accuracy": 1 - metrics.hamming_loss(targets, logits >= 0),
            "f1": metrics.f1_score(targets, logits >= 0, average="macro"),
            "macro_f1": metrics.f1_score(targets, logits >= 0, average="macro"),
            "loss": metrics.log_loss(targets.ravel(), expit(logits).ravel()),
        }
    )


def test_regression_scores_match_scipy_with_ties():
    rng = np.random.default_rng(0)
    targets = rng.integers(6, size=300) / 2
    predictions = np.round(targets + rng.normal(size=300))
    error = metrics.mean_squared_error(targets, predictions)
    actual = RegressionTask(("text",), ("score",)).compute_scores(predictions[:, None], targets)
    assert actual == pytest.approx(
        {
            "spearman": stats.spearmanr(predictions, targets).statistic,
            "pearson": stats.pearsonr(predictions, targets).statistic,
            "mse": error,
            "loss": error,
        }
    )


def test_constant_predictions_have_zero_correlation():
    task = RegressionTask(("text",), ("score",))
    scores = task.score_predictions(np.full(30, 0.1), np.arange(30.0))
    assert scores["spearman"] == scores["pearson"] == 0


@pytest.mark.parametrize("task_name", TASKS)
def test_weighted_scores_equal_scores_of_explicit_resample(task_name):
    task, logits, targets = generate_outputs(task_name, 40, signal=1)
    predictions = task.predict_targets(logits)
    resamples = np.random.default_rng(0).integers(40, size=(5, 40))
    weights = np.array([np.bincount(rows, minlength=40) for rows in resamples], float)
    actual = task.count_outcomes(predictions, targets).compute_scores(weights)
    for index, rows in enumerate(resamples):
        expected = task.score_predictions(predictions[rows], targets[rows])
        assert {name: values[index] for name, values in actual.items()} == pytest.approx(expected)


def test_balanced_class_weights_match_scikit_learn():
    targets = np.repeat([0, 1, 2], [70, 20, 10])
    expected = compute_class_weight("balanced", classes=np.arange(3), y=targets)
    actual = TASKS["classification"].compute_class_weights(targets, 1.0)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("task_name", ["classification", "multi-label", "tagging"])
def test_balanced_loss_is_minimal_at_uniform_probabilities(task_name):
    """Without weights, the best constant logits would follow the class frequencies."""
    task, _, targets = generate_outputs(task_name, 2000, signal=0)
    loss_targets, weights = task.get_loss_targets(targets), task.compute_class_weights(targets, 1.0)

    @jax.jit
    @jax.grad
    def compute_gradient(bias, class_weights):
        logits = jnp.tile(bias, (len(loss_targets), 1))
        return task.compute_losses(logits, loss_targets, class_weights).mean()

    bias = np.zeros(len(task.labels), np.float32)
    assert np.abs(compute_gradient(bias, weights)).max() < 1e-3
    assert np.abs(compute_gradient(bias, np.ones_like(weights))).max() > 0.05
