"""Models without pretraining, which a finetuned encoder should beat on the same rows."""

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycrfsuite
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from electra_jax.corpus.paraphrase import tagger

Texts = Sequence[tuple[str, ...]]
MAX_TEXT_CHARACTERS, NGRAM_RANGE = 2000, (2, 5)
# Scales a pair's cosine similarity against its n-gram features, which have at most unit norm.
SIMILARITY_GAIN = 4.0


def predict_classes(train: Texts, targets: np.ndarray, test: Texts) -> np.ndarray:
    """Fit a linear SVM. Two-dimensional `targets` get a class-balanced one for each column."""
    train_features, test_features = _extract_features(train, test)

    def predict_column(labels: np.ndarray, class_weight: str | None) -> np.ndarray:
        if len(np.unique(labels)) == 1:
            return np.repeat(labels[0], len(test))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LinearSVC(class_weight=class_weight, random_state=0).fit(train_features, labels)
        return model.predict(test_features)

    if targets.ndim == 1:
        return predict_column(targets, None)
    return np.column_stack([predict_column(column, "balanced") for column in targets.T])


def predict_values(train: Texts, targets: np.ndarray, test: Texts) -> np.ndarray:
    """Fit a ridge regression."""
    train_features, test_features = _extract_features(train, test)
    return Ridge().fit(train_features, targets).predict(test_features)


def predict_tags(train: Texts, tags: Sequence[Sequence[str]], test: Texts) -> list[list[str]]:
    """Fit a CRF on each word's spelling, affixes and neighbors."""
    sentences = (list(zip(*pair, strict=True)) for pair in zip(train, tags, strict=True))
    with tempfile.TemporaryDirectory() as directory:
        tagger.train_crf(sentences, model_file := Path(directory, "model"))
        with pycrfsuite.Tagger().open(str(model_file)) as crf:
            return [
                crf.tag(tagger.extract_sentence_features(w, tagger.extract_features)) for w in test
            ]


def _extract_features(train: Texts, test: Texts) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
    """Return character n-gram TF-IDF, and for pairs also its product and the cosine similarity."""
    hasher = HashingVectorizer(
        analyzer="char_wb", ngram_range=NGRAM_RANGE, alternate_sign=False, norm=None
    )
    columns = zip(*train, *test, strict=True)
    counts = [hasher.transform(text[:MAX_TEXT_CHARACTERS] for text in texts) for texts in columns]
    tfidf = TfidfTransformer(sublinear_tf=True).fit(
        sparse.vstack([c[: len(train)] for c in counts])
    )
    parts = list(map(tfidf.transform, counts))
    if len(parts) == 2:
        product = parts[0].multiply(parts[1])
        parts += [product, sparse.csr_matrix(SIMILARITY_GAIN * product.sum(1))]
    features = sparse.hstack(parts, format="csr")
    features = features[:, np.union1d(features[: len(train)].indices, [0])]
    return features[: len(train)], features[len(train) :]
