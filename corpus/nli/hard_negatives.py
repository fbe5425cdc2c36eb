"""Permute the positives' hypotheses so that lexical overlap does not predict the label.

Within a block of pairs on related topics, an assignment gives each premise another story's
hypothesis or drops its pair. Every remaining paragraph has each of its roles once under each
label, so no single paragraph predicts the label either.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse

from electra_jax.common.logging import show_progress
from electra_jax.corpus.nli import overlap
from electra_jax.corpus.nli.balance import NegativeCandidates, OverlapBalancer
from electra_jax.corpus.nli.stories import Stories
from electra_jax.corpus.nli.topics import Topics

# Rows of (maximum positives in the split, block size, iterations). A large split has narrow topics
# and many blocks to average errors over, so its blocks can be smaller and get fewer iterations.
BLOCK_SCHEDULE = ((2000, 2000, 32), (8000, 1000, 12), (np.inf, 500, 6))
CANDIDATES_PER_PREMISE = 32
LENGTH_METRIC_COUNT, LENGTH_WEIGHT = 3, 0.5
# Cross-story pairs have lower overlap, so the target is the positive's plus this many standard
# deviations.
TARGET_OVERLAP_OFFSET = 0.5
REFERENCE_SAMPLE_SIZE, REFERENCE_FRACTION = 2000, 0.7


def match_hard_negatives(
    premises: Mapping[str, np.ndarray], stories: Stories, topics: Topics, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return rows of (premise, assigned hypothesis) for each split of `premises`."""
    all_premises = np.concatenate(list(premises.values()))
    scorer = _PairScorer(stories, rng.permutation(all_premises))
    balancer = OverlapBalancer(scorer.reference_metrics, rng)
    negatives, completed_count = {}, 0
    with show_progress("Matching hard pairs", len(all_premises)) as update_progress:
        for split, ids in premises.items():
            _, block_size, iterations = next(row for row in BLOCK_SCHEDULE if len(ids) <= row[0])
            balancer.reset_residual()
            rows = [np.zeros((0, 2), int)]
            for block in _partition_by_topic(ids, topics.vectors[stories.get_ids(ids)], block_size):
                if len(np.unique(story_ids := stories.get_ids(block))) > 1:
                    candidates, positives = _find_candidates(*scorer.score_block(block), story_ids)
                    partners = block[balancer.assign_partners(candidates, positives, iterations)]
                    rows.append(np.stack([block, partners + 1], axis=1)[partners != block])
                update_progress(completed_count := completed_count + len(block), "")
            negatives[split] = np.concatenate(rows)
    return negatives


class _PairScorer:
    """Computes length and overlap metrics, scaled by their standard deviations among positives."""

    def __init__(self, stories: Stories, shuffled_premises: np.ndarray) -> None:
        self._iterate_texts = stories.paragraphs.iterate_texts
        texts = self._iterate_texts(shuffled_premises[: overlap.MAX_FITTED_TEXTS])
        self._vectorizer = overlap.LexicalVectorizer(list(texts))
        sample = shuffled_premises[:REFERENCE_SAMPLE_SIZE]
        left, right = self._extract_features(sample), self._extract_features(sample + 1)
        overlaps = overlap.compute_paired_overlap(left, right)
        metrics = _stack_metrics(left.lengths, right.lengths, overlaps).T
        self._scales = np.maximum(metrics.std(axis=0), 0.05)
        self._scales[:LENGTH_METRIC_COUNT] /= LENGTH_WEIGHT
        # The positives with the highest overlap get no match, so the reference excludes them.
        order = np.argsort(overlaps["cosine of words"], kind="stable")
        reference_rows = order[: int(REFERENCE_FRACTION * len(order))]
        self.reference_metrics = metrics[reference_rows] / self._scales

    def score_block(self, premises: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """Return `[metric, premise, hypothesis]`, and the words of `premises`, then hypotheses."""
        paragraph_ids, inverse = np.unique([premises, premises + 1], return_inverse=True)
        features = self._extract_features(paragraph_ids).take_rows(inverse.ravel())
        left, right = np.split(features.lengths, 2)
        metrics = _stack_metrics(left[:, None], right, overlap.compute_all_pairs_overlap(features))
        metrics /= self._scales[:, None, None]
        return metrics, features.matrices["shared words"]

    def _extract_features(self, paragraph_ids: np.ndarray) -> overlap.LexicalFeatures:
        return self._vectorizer.extract_features(list(self._iterate_texts(paragraph_ids)))


def _stack_metrics(
    left_lengths: np.ndarray, right_lengths: np.ndarray, overlaps: dict[str, np.ndarray]
) -> np.ndarray:
    left, right = np.log(left_lengths, dtype=np.float32), np.log(right_lengths, dtype=np.float32)
    return np.stack(
        [left - right, abs(left - right), left + right, *map(np.sqrt, overlaps.values())]
    )


def _find_candidates(
    metrics: np.ndarray, words: sparse.csr_array, story_ids: np.ndarray
) -> tuple[NegativeCandidates, np.ndarray]:
    """Return each premise's nearest hypotheses and the reverse, and the positives' `metrics`."""
    positives = metrics.diagonal(axis1=1, axis2=2)
    costs = np.where(story_ids[:, None] == story_ids, np.float32(np.inf), np.float32(0))
    for index, (metric, positive) in enumerate(zip(metrics, positives, strict=True)):
        target = positive + (TARGET_OVERLAP_OFFSET if index >= LENGTH_METRIC_COUNT else 0)
        costs += np.square(metric - target[:, None])
    count = min(CANDIDATES_PER_PREMISE, len(story_ids) - 1)
    is_nearest = costs <= np.partition(costs, count)[:, [count]]
    is_nearest |= costs <= np.partition(costs.T.copy(), count // 2)[:, count // 2]
    premises, partners = np.nonzero(is_nearest & np.isfinite(costs))
    left, right = words[: len(story_ids)], words[len(story_ids) :]
    word_deltas = left[premises] * right[partners] - (left * right)[premises]
    costs, metrics = costs[premises, partners], metrics[:, premises, partners].T
    return NegativeCandidates(premises, partners, costs, metrics, word_deltas), positives.T


def _partition_by_topic(ids: np.ndarray, vectors: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Bisect `ids` along the first principal axis of `vectors` until no block exceeds `size`."""
    if (block_count := -(-len(ids) // size)) <= 1:
        yield ids
        return
    principal_axis = np.linalg.eigh(np.cov(vectors.T))[1][:, -1]
    order = np.argsort(vectors @ principal_axis, kind="stable")
    for half in np.split(order, [len(ids) * (block_count // 2) // block_count]):
        yield from _partition_by_topic(ids[half], vectors[half], size)
