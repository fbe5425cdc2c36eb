"""Lexical baselines for data sets with one text per row."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import LinearSVC

from electra_jax.corpus.nli.baselines import BOOSTING_PARAMETERS
from electra_jax.corpus.nli.overlap import LexicalVectorizer

TEXTS_PER_CHUNK = 2000
BASELINE_TERMS = {
    "punctuation": ("punctuation",),
    "words": ("words", "bigrams"),
    "characters": ("3-grams", "5-grams"),
}
CONTENT_BASELINES = ("words", "characters")
"""The words of one text are the evidence for its label, so these baselines are not shortcuts."""


def predict_text_baselines(
    texts: Sequence[str], examples: np.ndarray, train: np.ndarray, test: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """Fit each baseline on the rows `train` of `examples`, and predict the rows `test`.

    A row of `examples` is an index into `texts` and a label.
    """
    row_texts = [texts[index] for index in examples[np.concatenate([train, test]), 0]]
    labels, train_count = examples[train, 1], len(train)
    if len(np.unique(labels)) < 2:  # --sample left only one class.
        return dict.fromkeys(["length", *BASELINE_TERMS], np.full(len(test), labels[0]))
    vectorizer = LexicalVectorizer(row_texts[:train_count])
    length_chunks = []
    term_chunks: dict[str, list[sparse.csr_array]] = {name: [] for name in BASELINE_TERMS}
    for start in range(0, len(row_texts), TEXTS_PER_CHUNK):
        features = vectorizer.extract_features(row_texts[start : start + TEXTS_PER_CHUNK])
        length_chunks.append(np.column_stack([features.lengths, features.distinct_word_counts]))
        for name, terms in BASELINE_TERMS.items():
            term_chunks[name].append(sum(features.matrices[f"cosine of {term}"] for term in terms))
    lengths = np.vstack(length_chunks)
    trees = HistGradientBoostingClassifier(
        **BOOSTING_PARAMETERS, l2_regularization=1.0, early_stopping=False, random_state=seed
    )
    predictions = {
        "length": trees.fit(lengths[:train_count], labels).predict(lengths[train_count:])
    }
    for name, chunks in term_chunks.items():
        matrix = _drop_unused_columns(sparse.vstack(chunks, format="csr"), train_count)
        model = LinearSVC(random_state=seed).fit(matrix[:train_count], labels)
        predictions[name] = model.predict(matrix[train_count:])
    return predictions


def _drop_unused_columns(matrix: sparse.csr_array, train_count: int) -> sparse.csr_array:
    """Keep column 0 and those in the training rows, with the 32-bit indices of liblinear."""
    matrix = matrix[:, np.union1d(matrix[:train_count].indices, [0])]
    indices, offsets = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sparse.csr_array((matrix.data, indices, offsets), matrix.shape)
