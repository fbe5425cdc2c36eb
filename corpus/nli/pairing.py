"""Split stories and build labeled pairs, as rows of (premise id, hypothesis id, label)."""

import math
from collections.abc import Callable

import numpy as np

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.corpus.nli.hard_negatives import match_hard_negatives
from electra_jax.corpus.nli.leakage import pack_pairs
from electra_jax.corpus.nli.settings import (
    CONTRADICTION,
    ENTAILMENT,
    MIN_PAIRS,
    SPLITS,
    NliSettings,
)
from electra_jax.corpus.nli.stories import Stories
from electra_jax.corpus.nli.topics import Topics

# NewsPH-NLI's split fractions and size (Cruz et al. 2020, section 2.2).
SPLIT_FRACTIONS, PUBLISHED_PAIRS = (0.70, 0.15, 0.15), 600_000
MIN_STORIES = 30
MAX_SHUFFLES, MAX_ATTEMPTS = 20, 200

SplitArrays = dict[str, np.ndarray]


def resolve_pair_count(stories: Stories, settings: NliSettings) -> int:
    """Return the number of pairs to build, or raise `UserError` if `stories` has too few."""
    premises = stories.find_premises()
    story_count, max_pairs = len(np.unique(stories.get_ids(premises))), 2 * len(premises)
    articles = f"The {len(stories.article_story_ids):,} article(s)"
    if story_count < MIN_STORIES or max_pairs < MIN_PAIRS:
        drop_counts = stories.paragraphs.count_dropped()
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in drop_counts.items())
        raise UserError(
            f"{articles} give {story_count} distinct stories with two consecutive usable "
            f"paragraphs ({max_pairs:,} pairs); the minimum is {MIN_STORIES} stories. "
            "Add articles, with a paragraph on each line."
            + (f" Paragraphs dropped: {dropped}." if dropped else "")
        )
    if settings.pairs and settings.pairs > max_pairs:
        raise UserError(
            f"{articles} support {max_pairs:,} pairs, not {settings.pairs:,}. "
            f"Pass --pairs {max_pairs} or fewer, omit --pairs, or add articles."
        )
    if settings.as_published and not settings.pairs and max_pairs < PUBLISHED_PAIRS:
        log_info(f"{articles} support {max_pairs:,} of the paper's {PUBLISHED_PAIRS:,} pairs.")
    return settings.pairs or min(max_pairs, PUBLISHED_PAIRS if settings.as_published else max_pairs)


def split_stories(stories: Stories, rng: np.random.Generator) -> np.ndarray:
    """Return each story's index in `SPLITS`, so that the pair counts approach `SPLIT_FRACTIONS`."""
    order = rng.permutation(len(stories))
    sizes = np.bincount(stories.get_ids(stories.find_premises()), minlength=len(stories))[order]
    # The cap keeps one very long story, such as a book, from filling an entire split.
    sizes = np.minimum(sizes, math.ceil(sizes.sum() / MIN_STORIES))
    midpoints = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    story_splits = np.empty(len(stories), np.int8)
    story_splits[order] = np.searchsorted(np.cumsum(SPLIT_FRACTIONS)[:-1], midpoints)
    return story_splits


def sample_premises(
    stories: Stories, story_splits: np.ndarray, count: int, rng: np.random.Generator
) -> SplitArrays:
    """Sample the premises of `count` positives, grouped by `story_splits`."""
    pools = _group_by_split(rng.permutation(stories.find_premises()), stories, story_splits)
    sizes = [min(n, len(pool)) for n, pool in zip(_compute_split_sizes(count), pools, strict=True)]
    for index, pool in enumerate(pools):
        sizes[index] = min(len(pool), sizes[index] + count - sum(sizes))
    return {split: pool[:size] for split, pool, size in zip(SPLITS, pools, sizes, strict=True)}


class PairBuilder:
    """Builds each benchmark variant from the premises of its positives, grouped by split."""

    def __init__(self, stories: Stories, topics: Topics, rng: np.random.Generator) -> None:
        self._stories, self._topics, self._rng = stories, topics, rng
        self.sampled_count = self.rejected_count = 0  # Of the negatives' first attempts.

    def build_standard(self, premises: SplitArrays, story_splits: np.ndarray) -> SplitArrays:
        pools = _group_by_split(self._stories.find_premises(), self._stories, story_splits)
        return {
            split: self._label_pairs(ids, self._shuffle_hypotheses(ids, pool))
            for (split, ids), pool in zip(premises.items(), pools, strict=True)
        }

    def build_published(self, premises: SplitArrays) -> SplitArrays:
        """Sample each negative from two random articles, then shuffle and split (section 2.1)."""
        paragraph_ids = np.flatnonzero(self._stories.paragraphs.is_usable)
        article_ids = self._stories.paragraphs.article_ids[paragraph_ids]
        _, starts, sizes = np.unique(article_ids, return_index=True, return_counts=True)

        def sample_pairs(count: int) -> np.ndarray:
            articles = self._rng.integers(len(starts), size=(count, 2))
            return paragraph_ids[starts[articles] + self._rng.integers(sizes[articles])]

        ids = np.concatenate(list(premises.values()))
        pairs = self._label_pairs(ids, self._resample_invalid(sample_pairs(len(ids)), sample_pairs))
        boundaries = np.cumsum(_compute_split_sizes(len(pairs)))[:-1]
        return dict(zip(SPLITS, np.split(pairs, boundaries), strict=True))

    def build_hard(self, premises: SplitArrays) -> SplitArrays:
        negatives = match_hard_negatives(premises, self._stories, self._topics, self._rng)
        return {split: self._label_pairs(pairs[:, 0], pairs) for split, pairs in negatives.items()}

    def _shuffle_hypotheses(self, premises: np.ndarray, fallback_pool: np.ndarray) -> np.ndarray:
        def sample_pairs(count: int) -> np.ndarray:
            return self._rng.choice(fallback_pool, (count, 2)) + np.array([0, 1])

        pairs = np.stack([premises, self._rng.permutation(premises + 1)], axis=1)
        return self._resample_invalid(pairs, sample_pairs, MAX_SHUFFLES)

    def _resample_invalid(
        self, pairs: np.ndarray, sample_pairs: Callable[[int], np.ndarray], shuffle_count: int = 0
    ) -> np.ndarray:
        """Replace duplicate or same-topic `pairs`: `shuffle_count` shuffles, then resample."""
        pending = np.arange(len(pairs))
        for attempt in range(MAX_ATTEMPTS):
            is_valid = np.zeros(len(pairs), bool)
            is_valid[np.unique(pack_pairs(pairs), return_index=True)[1]] = True
            is_dissimilar = self._topics.are_dissimilar(*self._stories.get_ids(pairs[pending]).T)
            is_valid[pending] &= is_dissimilar
            if attempt == 0:
                self.sampled_count += len(pairs)
                self.rejected_count += int(np.sum(~is_dissimilar))
            if not len(pending := np.flatnonzero(~is_valid)):
                return pairs
            if attempt < shuffle_count:
                # Without some valid pairs in the shuffle, the pending ones converge to one topic.
                extra_rows = self._rng.integers(len(pairs), size=len(pending) // 2 + 1)
                pending = np.union1d(pending, extra_rows)
                pairs[pending, 1] = self._rng.permutation(pairs[pending, 1])
            else:
                pairs[pending] = sample_pairs(len(pending))
        raise UserError(
            "The stories of one split are too similar to give contradiction pairs. "
            "Add articles on more topics, or try another --seed."
        )

    def _label_pairs(self, premises: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        pairs = np.concatenate([np.stack([premises, premises + 1], axis=1), negatives])
        labels = np.repeat([ENTAILMENT, CONTRADICTION], [len(premises), len(negatives)])
        return np.column_stack([pairs, labels])[self._rng.permutation(len(labels))]


def _group_by_split(
    ids: np.ndarray, stories: Stories, story_splits: np.ndarray
) -> list[np.ndarray]:
    split_indices = story_splits[stories.get_ids(ids)]
    return [ids[split_indices == index] for index in range(len(SPLITS))]


def _compute_split_sizes(count: int) -> list[int]:
    held_out_sizes = [round(fraction * count) for fraction in SPLIT_FRACTIONS[1:]]
    return [count - sum(held_out_sizes), *held_out_sizes]
