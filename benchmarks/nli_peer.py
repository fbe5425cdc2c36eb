# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["annoy", "gensim==4.4.0", "stopwordsiso"]
# ///
"""The paper's recipe as a plain script: gensim Doc2Vec with one worker, and Annoy.

uv run --script benchmarks/nli_peer.py ARTICLES.jsonl OUT LANGUAGE PAIRS defaults|tuned
"""

import csv
import json
import random
import re
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import stopwordsiso
from annoy import AnnoyIndex
from gensim.models.doc2vec import Doc2Vec, TaggedDocument

SETTINGS = {
    "defaults": {},
    # Distributed bag of words, which does not collapse on a small corpus as the defaults do.
    "tuned": {"dm": 0, "vector_size": 48, "epochs": 20, "alpha": 0.05, "negative": 3},
}


def main(
    source: str, output_directory: Path, language: str, pair_count: int, settings: str
) -> None:
    random.seed(0)
    with Path(source).open(encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    tokens = [re.findall(r"\w+", text.lower()) for text in texts]
    document_frequency = Counter(word for words in tokens for word in set(words))
    frequent_words = {w for w, count in document_frequency.items() if count > 0.3 * len(texts)}
    stopwords = stopwordsiso.stopwords(language) | frequent_words
    documents = [
        TaggedDocument([word for word in words if word not in stopwords], [index])
        for index, words in enumerate(tokens)
    ]
    vectors = Doc2Vec(documents, workers=1, seed=0, **SETTINGS[settings]).dv.get_normed_vectors()

    annoy_index = AnnoyIndex(vectors.shape[1], "angular")
    annoy_index.set_seed(0)
    for index, vector in enumerate(vectors):
        annoy_index.add_item(index, vector)
    annoy_index.build(10, n_jobs=1)
    cluster_ids: dict[int, int] = {}
    for index in range(len(texts)):
        if index not in cluster_ids:
            for neighbor in [index, *annoy_index.get_nns_by_item(index, 50)]:
                cluster_ids.setdefault(neighbor, index)

    articles = [text.split("\n") for text in texts]
    rows = random.sample(
        [(*pair, 0) for article in articles for pair in pairwise(article)], pair_count // 2
    )
    while len(rows) < pair_count:
        left, right = random.sample(range(len(articles)), 2)
        if cluster_ids[left] != cluster_ids[right] and vectors[left] @ vectors[right] < 0.65:
            rows.append((random.choice(articles[left]), random.choice(articles[right]), 1))
    random.shuffle(rows)
    output_directory.mkdir(parents=True)
    for name, start, end in [("train", 0, 0.7), ("valid", 0.7, 0.85), ("test", 0.85, 1)]:
        with (output_directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as stream:
            split_rows = rows[round(start * pair_count) : round(end * pair_count)]
            csv.writer(stream).writerows([("s1", "s2", "label"), *split_rows])
    np.save(output_directory / "story_vectors.npy", vectors)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), sys.argv[5])
