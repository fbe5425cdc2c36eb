"""A topic vector and a cluster for each story (Cruz et al. 2020, section 2.2).

The paper gives only `MAX_NEGATIVE_COSINE`; the other constants are this project's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import stopwordsiso
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from electra_jax.common.errors import UserError
from electra_jax.corpus.gensim_tools import train_doc2vec
from electra_jax.corpus.words import WordSequences

MAX_NEGATIVE_COSINE = 0.65
VECTOR_SIZE = 32
MAX_FITTED_STORIES = 20_000
MAX_DOCUMENT_FREQUENCY = 0.3  # A word in a larger fraction of the stories is a function word.
KEYWORDS_PER_STORY = 48  # Doc2Vec trains on the words with the highest TF-IDF.
TARGET_TRAINING_WORDS, MIN_EPOCHS, MAX_EPOCHS = 500_000, 2, 20
MIN_CLUSTERS, MAX_CLUSTERS = 4, 100


@dataclass(frozen=True)
class Topics:
    vectors: np.ndarray  # Unit vectors, or zero for a story without content words.
    clusters: np.ndarray
    summary: dict[str, Any]

    def are_dissimilar(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        cosines = compute_cosines(self.vectors, left, right)
        return (self.clusters[left] != self.clusters[right]) & (cosines < MAX_NEGATIVE_COSINE)


def compute_cosines(unit_vectors: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", unit_vectors[left], unit_vectors[right])


def fit_topics(
    stories: WordSequences, language: str, method: str, rng: np.random.Generator
) -> Topics:
    sample = np.sort(rng.permutation(len(stories))[:MAX_FITTED_STORIES])
    counts, stopwords = stories.take_rows(sample).count_words(), stopwordsiso.stopwords(language)
    word_ids, idf = _select_content_words(counts, stories.vocabulary, stopwords)
    tf_idf = _apply_tf_idf(counts[:, word_ids], idf)
    seed, epochs = int(rng.integers(2**31)), None

    components, singular_values, _ = randomized_svd(
        tf_idf, VECTOR_SIZE, n_iter=5, random_state=seed
    )
    vectors = _center_vectors(components * singular_values)
    if method == "doc2vec":
        keywords = [_find_top_indices(row.data, KEYWORDS_PER_STORY, row.indices) for row in tf_idf]
        epochs = TARGET_TRAINING_WORDS // sum(map(len, keywords))
        epochs = min(max(epochs, MIN_EPOCHS), MAX_EPOCHS)
        # Initializing from the LSA vectors saves most of the epochs.
        vectors = _center_vectors(train_doc2vec(keywords, 3 * vectors, epochs, seed))

    # As in the paper, a story is the mean of its words' vectors, which also embeds unsampled ones.
    word_vectors = normalize(tf_idf.T @ vectors)
    chunks = np.array_split(np.arange(len(stories)), len(stories) // MAX_FITTED_STORIES + 1)
    chunk_counts = (stories.take_rows(chunk).count_words()[:, word_ids] for chunk in chunks)
    means = [_apply_tf_idf(matrix, idf) @ word_vectors for matrix in chunk_counts]
    vectors = _center_vectors(np.concatenate(means))

    cluster_count = int(np.clip(np.sqrt(len(stories) / 2), MIN_CLUSTERS, MAX_CLUSTERS))
    model = KMeans(cluster_count, n_init=1, max_iter=30, random_state=seed).fit(vectors[sample])
    clusters, cluster_summaries = model.predict(vectors), []
    for cluster, size in enumerate(np.bincount(clusters)):
        totals = tf_idf[clusters[sample] == cluster].sum(axis=0)
        top_ids = _find_top_indices(totals[totals != 0], 8, word_ids[totals != 0])
        top_words = [stories.vocabulary[word_id] for word_id in top_ids]
        cluster_summaries.append({"stories": int(size), "words": top_words})
    summary = {
        "method": method,
        "epochs": epochs,
        "stopwords": len(stopwords),
        "content_words": len(word_ids),
        "random_pair_cosine": _compute_cosine_histogram(vectors, rng),
        "clusters": cluster_summaries,
    }
    return Topics(vectors, clusters, summary)


def _select_content_words(
    counts: sparse.csr_array, vocabulary: list[str], stopwords: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of the words that distinguish topics, and their IDF."""
    story_count, frequency = counts.shape[0], np.bincount(counts.indices, minlength=len(vocabulary))
    is_shared = frequency >= (3 if story_count > 1000 else 2)
    candidates = np.flatnonzero(is_shared & (frequency <= MAX_DOCUMENT_FREQUENCY * story_count))
    ids = [i for i in candidates if not (vocabulary[i] in stopwords or vocabulary[i].isdigit())]
    if len(ids) < MIN_CLUSTERS:
        raise UserError(
            f"The articles have {len(ids)} content word(s), too few to find topics: nearly every "
            "word is in one story only, or in most of them. Add articles on more topics."
        )
    return np.array(ids), np.log(story_count / frequency[ids]).astype(np.float32)


def _apply_tf_idf(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts, copy=False)


def _center_vectors(vectors: np.ndarray) -> np.ndarray:
    """Center and normalize the nonzero `vectors`; a common mean would push all cosines to 1."""
    is_nonzero = np.count_nonzero(vectors, axis=1) > 0
    centered = (vectors - vectors[is_nonzero].mean(axis=0)) * is_nonzero[:, None]
    return normalize(centered).astype(np.float32)


def _find_top_indices(weights: np.ndarray, count: int, indices: np.ndarray) -> np.ndarray:
    return indices[np.argsort(-weights, kind="stable")[:count]]


def _compute_cosine_histogram(vectors: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    left = rng.integers(len(vectors), size=50_000)
    right = (left + rng.integers(1, len(vectors), size=len(left))) % len(vectors)
    cosines = compute_cosines(vectors, left, right).clip(-1, 1)
    counts, edges = np.histogram(cosines, bins=np.linspace(-1, 1, 41))
    return {
        "edges": edges.round(2).tolist(),
        "shares": (counts / len(cosines)).tolist(),
        "similar_share": float(np.mean(cosines >= MAX_NEGATIVE_COSINE)),
    }
