"""XGBoost, a random forest and a linear SVM on frozen features, stored as plain arrays."""

import warnings
from typing import Any

import numpy as np

from electra_jax.common.errors import import_extra
from electra_jax.common.logging import log_info

Arrays = dict[str, np.ndarray]
Labeled = tuple[np.ndarray, np.ndarray]

# Kartika et al. section 4.3.
TREE_COUNT, MAX_DEPTH, BOOSTING_RATE, COLUMN_FRACTION, SVM_C = 512, 12, 0.05, 0.7, 1.0
BOOSTING_PATIENCE = 50
MIN_PROBABILITY = 1e-7
UNTRAINED_CLASS_LOGIT = -1e4


def import_head_library(head: str) -> Any:
    return import_extra("xgboost", "xgboost", "--head xgboost") if head == "xgboost" else None


def fit_classical_head(
    head: str, train: Labeled, valid: Labeled | None, class_count: int, published: bool, seed: int
) -> Arrays:
    """Fit one model, or for two-dimensional targets one binary model for each column."""
    fit = {"xgboost": _fit_boosting, "forest": _fit_forest, "svm": _fit_svm}[head]
    model_count, class_count = (class_count, 2) if train[1].ndim == 2 else (1, class_count)

    def select_column(split: Labeled, column: int) -> Labeled:
        return split[0], split[1].reshape(len(split[1]), -1)[:, column]

    params: Arrays = {}
    for column in range(model_count):
        splits = select_column(train, column), valid and select_column(valid, column)
        arrays = fit(*splits, class_count, published, seed)
        params |= {f"head.{column}.{name}": value for name, value in arrays.items()}
    return params


def compute_classical_logits(head: str, params: Arrays, features: np.ndarray) -> np.ndarray:
    apply = {"xgboost": _apply_boosting, "forest": _apply_forest, "svm": _apply_svm}[head]
    models: dict[int, Arrays] = {}
    for key, value in params.items():
        _, column, name = key.split(".")
        models.setdefault(int(column), {})[name] = value
    logits = [apply(models[column], features) for column in sorted(models)]
    return logits[0] if len(logits) == 1 else np.stack([x[:, 1] - x[:, 0] for x in logits], 1)


def _fit_boosting(
    train: Labeled, valid: Labeled | None, class_count: int, published: bool, seed: int
) -> Arrays:
    xgboost = import_head_library("xgboost")
    options = {"eta": BOOSTING_RATE, "max_depth": MAX_DEPTH, "colsample_bytree": COLUMN_FRACTION}
    multiclass = {"objective": "multi:softprob", "num_class": class_count}
    objective: dict[str, Any] = multiclass if class_count > 2 else {"objective": "binary:logistic"}
    evaluations = [(xgboost.DMatrix(*valid), "valid")] if valid and not published else []
    early_stopping = xgboost.callback.EarlyStopping(rounds=BOOSTING_PATIENCE, save_best=True)
    booster = xgboost.train(
        {**options, **objective, "seed": seed},
        xgboost.DMatrix(*train),
        TREE_COUNT,
        evals=evaluations,
        callbacks=[early_stopping] if evaluations else [],
        verbose_eval=False,
    )
    return {"booster": np.frombuffer(booster.save_raw("ubj"), np.uint8)}


def _apply_boosting(model: Arrays, features: np.ndarray) -> np.ndarray:
    booster = import_head_library("xgboost").Booster(
        model_file=bytearray(model["booster"].tobytes())
    )
    return _margins_to_logits(booster.inplace_predict(features, predict_type="margin"))


def _fit_forest(
    train: Labeled, _: Labeled | None, class_count: int, published: bool, seed: int
) -> Arrays:
    from sklearn.ensemble import RandomForestClassifier

    # The paper tries every feature at each split, which is some 25 times slower.
    max_features = None if published else "sqrt"
    forest = RandomForestClassifier(
        TREE_COUNT, max_depth=MAX_DEPTH, max_features=max_features, n_jobs=-1, random_state=seed
    ).fit(*train)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    node_counts = [tree.node_count for tree in trees]
    roots = np.cumsum(node_counts) - node_counts
    children = np.concatenate([np.c_[tree.children_left, tree.children_right] for tree in trees])
    probabilities = np.zeros((len(children), class_count), np.float32)
    probabilities[:, forest.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
    # A leaf is its own child, so that every traversal takes the same number of steps.
    node_indices = np.arange(len(children))[:, None]
    return {
        "roots": roots,
        "children": np.where(
            children < 0, node_indices, children + np.repeat(roots, node_counts)[:, None]
        ),
        "feature": np.concatenate([tree.feature.clip(0) for tree in trees]),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "shares": probabilities,
    }


def _apply_forest(model: Arrays, features: np.ndarray) -> np.ndarray:
    votes = np.zeros((len(features), model["shares"].shape[1]))
    row = np.arange(len(features))
    for root in model["roots"]:
        node = np.full(len(features), root)
        for _ in range(MAX_DEPTH):
            is_right = features[row, model["feature"][node]] > model["threshold"][node]
            node = model["children"][node, is_right.astype(int)]
        votes += model["shares"][node]
    return np.log(np.maximum(votes / len(model["roots"]), MIN_PROBABILITY))


def _fit_svm(train: Labeled, valid: Labeled | None, class_count: int, _: bool, seed: int) -> Arrays:
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    # A class with no training row keeps a constant logit that is never the highest.
    trained_classes = np.unique(train[1])
    weight = np.zeros((class_count, train[0].shape[1]))
    bias = np.full(class_count, UNTRAINED_CLASS_LOGIT)
    bias[trained_classes] = 0
    model = {"weight": weight, "bias": bias}
    if len(trained_classes) == 1:
        return model
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm = LinearSVC(C=SVM_C, random_state=seed).fit(*train)
    if svm.n_iter_ >= svm.max_iter:
        log_info(f"The SVM solver stopped at its limit of {svm.max_iter:,} iterations.")
    # With two classes, scikit-learn returns the second one's margin alone.
    fitted_classes = trained_classes[-len(svm.coef_) :]
    weight[fitted_classes], bias[fitted_classes] = svm.coef_, svm.intercept_
    # One temperature turns margins into probabilities, and changes no decision.
    features, targets = valid or train
    is_trained = np.isin(targets, trained_classes)
    features, targets = (features[is_trained], targets[is_trained]) if is_trained.any() else train
    margins = _apply_svm(model, features)
    scale = minimize_scalar(
        lambda s: -log_softmax(s * margins, 1)[np.arange(len(targets)), targets].mean(),
        bounds=(0.01, 20),
    ).x
    return {name: scale * value for name, value in model.items()}


def _apply_svm(model: Arrays, features: np.ndarray) -> np.ndarray:
    return _margins_to_logits(features @ model["weight"].T + model["bias"])


def _margins_to_logits(margins: np.ndarray) -> np.ndarray:
    margins = margins.reshape(len(margins), -1)
    return np.pad(margins, [(0, 0), (1, 0)]) if margins.shape[1] == 1 else margins
