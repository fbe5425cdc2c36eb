import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from electra_jax.models.classical import compute_classical_logits, fit_classical_head


def fit_head(head, train, valid=None, class_count=3):
    return fit_classical_head(head, train, valid, class_count, published=False, seed=0)


@pytest.mark.slow
def test_stored_forest_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(300, 5)).astype("f4"), rng.integers(3, size=300)
    train = features[:200], targets[:200]
    reference = RandomForestClassifier(512, max_depth=12, random_state=0).fit(*train)
    actual = np.exp(compute_classical_logits("forest", fit_head("forest", train), features))
    np.testing.assert_allclose(actual, reference.predict_proba(features), atol=1e-5)


@pytest.mark.parametrize("head", ["svm", "xgboost"])
def test_head_fits_constant_label_column(head):
    features = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")
    features[:, 0] += np.sign(features[:, 0])
    targets = np.c_[features[:, 0] > 0, np.zeros(40), np.ones(40)].astype(np.int32)
    params = fit_head(head, (features, targets), (features, targets))
    assert ((compute_classical_logits(head, params, features) > 0) == targets).all()


def test_svm_preserves_class_indices_when_class_has_no_training_row():
    features, targets = np.repeat(np.eye(3), 5, 0), np.repeat([0, 1, 2], 5)
    params = fit_head("svm", (features[5:], targets[5:]), (features, targets))
    logits = compute_classical_logits("svm", params, features[5:])
    assert logits.shape == (10, 3) and (logits.argmax(1) == targets[5:]).all()


@pytest.mark.filterwarnings("error")
def test_svm_logs_iteration_limit_without_python_warning(capsys):
    rng = np.random.default_rng(0)
    fit_head("svm", (100 + rng.normal(size=(20, 30)), np.arange(20) % 2), class_count=2)
    assert "limit of 1,000 iterations" in capsys.readouterr().err
