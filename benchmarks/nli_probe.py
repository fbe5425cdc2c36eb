"""Score a benchmark with lexical classifiers that share no code with its builder or its audit.

python benchmarks/nli_probe.py DIRECTORY...    (each with train.csv, valid.csv and test.csv)
"""

import csv
import re
import sys
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Rows = list[tuple[str, str, int]]
MAX_TRAINING_ROWS = 16_000


def read_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as lines:
        return [(row["s1"], row["s2"], int(row["label"])) for row in csv.DictReader(lines)]


def extract_count_features(first: str, second: str) -> list[float]:
    """Return the features that need no fitting."""
    features = [len(first), len(second), len(first) / len(second), len(second.split())]
    for pattern in (r"\S+", r"\w{6,}", r"\b[A-Z]\w+", r"(?<=[a-z,] )[A-Z]\w+", r"\d+", r"[^\w\s]"):
        left, right = set(re.findall(pattern, first)), set(re.findall(pattern, second))
        shared = len(left & right)
        features += [shared, shared / max(len(left | right), 1), shared / max(len(right), 1)]
    return features


def run_probes(train: Rows, test: Rows) -> dict[str, float]:
    """Return each probe's accuracy on `test`."""
    train = train[:MAX_TRAINING_ROWS]
    rows = train + test
    texts = sorted({text for row in rows for text in row[:2]})
    text_ids = {text: index for index, text in enumerate(texts)}
    first, second = (np.array([text_ids[row[side]] for row in rows]) for side in (0, 1))
    labels = np.array([row[2] for row in rows])
    words = TfidfVectorizer().fit_transform(texts)
    char_vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    shared = [
        matrix[first].multiply(matrix[second])
        for matrix in (words, char_vectorizer.fit_transform(texts))
    ]
    cosines = [np.asarray(products.sum(axis=1)) for products in shared]
    max_products = shared[0].max(axis=1).toarray()
    features = np.hstack(
        [*cosines, max_products, [extract_count_features(*row[:2]) for row in rows]]
    )
    probes = {
        "trees on cosines and lengths": (
            HistGradientBoostingClassifier(),
            features[:, [0, 1, 3, 4]],
        ),
        "trees on all": (HistGradientBoostingClassifier(), features),
        "forest on all": (ExtraTreesClassifier(60, min_samples_leaf=8, random_state=0), features),
        "linear on all": (make_pipeline(StandardScaler(), LogisticRegression()), features),
        "linear on each side's and shared words": (
            LogisticRegression(),
            sparse.hstack([words[first], words[second], shared[0].sqrt()], format="csr"),
        ),
    }
    train_count = len(train)
    return {
        name: model.fit(inputs[:train_count], labels[:train_count]).score(
            inputs[train_count:], labels[train_count:]
        )
        for name, (model, inputs) in probes.items()
    }


def count_leaks(train: Rows, test: Rows) -> tuple[int, int]:
    """Count the `test` texts that are in `train`, and those with a word Jaccard of 0.8 to one."""
    train_texts, test_texts = (
        sorted({text for row in rows for text in row[:2]}) for rows in (train, test)
    )
    vectorizer = CountVectorizer(binary=True, token_pattern=r"\w+")
    words = vectorizer.fit_transform(train_texts + test_texts)
    sizes, near_count = np.diff(words.indptr), 0
    train_words = words[: len(train_texts)].T.tocsr()
    for start in range(len(train_texts), words.shape[0], 500):
        shared = (words[start : start + 500] @ train_words).toarray()
        union_sizes = sizes[start : start + 500, None] + sizes[: len(train_texts)] - shared
        near_count += int((shared >= 0.8 * union_sizes).any(axis=1).sum())
    return len(set(train_texts) & set(test_texts)), near_count


if __name__ == "__main__":
    for directory in map(Path, sys.argv[1:]):
        train, valid, test = (
            read_rows(directory / f"{name}.csv") for name in ("train", "valid", "test")
        )
        scores = run_probes(train, test)
        print(directory, *(f"\n  {score:.1%} {name}" for name, score in scores.items()))
        print("  leaked texts, exact and near:", *count_leaks(train, valid + test))
