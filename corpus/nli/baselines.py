"""Lexical baselines: classifiers that use only length, word and frequency features."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier

from electra_jax.corpus.nli.overlap import LexicalVectorizer, compute_paired_overlap

PAIRS_PER_CHUNK = 2000
FOLD_COUNT = 3
MAX_DEGREE = 500
BAG_OF_WORDS_METRICS = ("cosine of words", "cosine of bigrams", "cosine of punctuation")
BOOSTING_PARAMETERS = {"learning_rate": 0.2, "max_iter": 40, "max_leaf_nodes": 16, "max_bins": 63}


def predict_baselines(
    texts: Sequence[str], examples: np.ndarray, train: np.ndarray, test: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Fit each baseline on the rows `train` of `examples`, and predict the rows `test`.

    A row of `examples` is two indices into `texts` and a label.
    """
    rows, pairs, labels = np.concatenate([train, test]), examples[:, :2], examples[train, 2]
    overlap, lengths, bags = _extract_lexical_features(texts, pairs[rows], len(train))
    sides = [_predict_from_side(bags[side], pairs[train, side], labels, seed) for side in (0, 1)]
    frequency = _extract_frequency_features(pairs, len(texts), rows)

    def predict_with_trees(*features: np.ndarray) -> np.ndarray:
        inputs = np.hstack(features)
        model = HistGradientBoostingClassifier(
            **BOOSTING_PARAMETERS, l2_regularization=1.0, early_stopping=False, random_state=seed
        )
        return model.fit(inputs[: len(train)], labels).predict(inputs[len(train) :])

    return {
        "length": predict_with_trees(lengths),
        "premise only": sides[0][len(train) :].argmax(axis=1),
        "hypothesis only": sides[1][len(train) :].argmax(axis=1),
        "overlap": predict_with_trees(overlap),
        "sentence frequency": predict_with_trees(frequency),
        "combined": predict_with_trees(lengths, overlap, frequency, *sides),
    }


def _extract_lexical_features(
    texts: Sequence[str], pairs: np.ndarray, train_count: int
) -> tuple[np.ndarray, np.ndarray, list[sparse.csr_array]]:
    """Return the overlap features of `pairs`, their length features, and each side's words."""
    vectorizer = LexicalVectorizer([texts[index] for index in np.unique(pairs[:train_count])])
    overlap, lengths, bags = [], [], []
    for start in range(0, len(pairs), PAIRS_PER_CHUNK):
        text_ids, inverse = np.unique(pairs[start : start + PAIRS_PER_CHUNK], return_inverse=True)
        features = vectorizer.extract_features([texts[index] for index in text_ids])
        left, right = map(features.take_rows, inverse.reshape(-1, 2).T)
        metrics = compute_paired_overlap(left, right)
        word_counts = left.distinct_word_counts, right.distinct_word_counts
        coverage = [metrics["shared words"] / np.maximum(count, 1) for count in word_counts]
        overlap.append(np.column_stack([*metrics.values(), *coverage]))
        length_ratio = (1 + left.lengths) / (1 + right.lengths)
        lengths.append(np.column_stack([left.lengths, right.lengths, *word_counts, length_ratio]))
        bags.append([sum(side.matrices[m] for m in BAG_OF_WORDS_METRICS) for side in (left, right)])
    sides = [sparse.vstack(chunks, format="csr") for chunks in zip(*bags, strict=True)]
    return np.vstack(overlap), np.vstack(lengths), sides


def _predict_from_side(
    bag: sparse.csr_array, text_ids: np.ndarray, labels: np.ndarray, seed: int
) -> np.ndarray:
    """Return class probabilities for each row of `bag`, whose first rows have `labels`.

    Training rows get out-of-fold predictions, grouped by `text_ids`, so that the combined baseline
    does not learn from memorized scores. Test rows get the mean over the folds.
    """
    bag = bag[:, np.flatnonzero(np.bincount(bag.indices) > 1)] if bag.nnz else bag[:, :1]
    probabilities, folds = np.zeros((bag.shape[0], labels.max() + 1)), np.full(bag.shape[0], -1)
    text_folds = np.random.default_rng(seed).integers(FOLD_COUNT, size=text_ids.max() + 1)
    folds[: len(labels)] = text_folds[text_ids]
    for fold in range(FOLD_COUNT):
        rows = np.flatnonzero((folds != fold) & (folds >= 0))
        if len(np.unique(labels[rows])) < 2 or not bag.shape[1]:
            continue
        model = SGDClassifier(
            "log_loss", alpha=1 / len(rows), max_iter=8, tol=None, random_state=seed
        )
        model.fit(bag[rows], labels[rows])
        weights = (folds == fold) + (folds < 0) / FOLD_COUNT
        probabilities[:, model.classes_] += weights[:, None] * model.predict_proba(bag)
    return probabilities


def _extract_frequency_features(pairs: np.ndarray, text_count: int, rows: np.ndarray) -> np.ndarray:
    """Return each side's degree and their common neighbors in `pairs` (Zhang et al. 2019)."""
    degrees = np.bincount(pairs.ravel(), minlength=text_count)
    edges = pairs.ravel(), pairs[:, ::-1].ravel()
    adjacency = sparse.csr_array((np.ones(pairs.size, bool), edges), (text_count, text_count))
    # Listing a very frequent text's neighbors for each of its rows would take quadratic time.
    adjacency = sparse.diags_array(degrees <= MAX_DEGREE, dtype=bool, format="csr") @ adjacency
    left, right = pairs[rows].T
    common_neighbors = (adjacency[left] * adjacency[right]).sum(axis=1)
    return np.column_stack([degrees[left], degrees[right], common_neighbors])
