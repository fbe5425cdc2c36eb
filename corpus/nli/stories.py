"""Group each article with its reprints and excerpts into a story, and deduplicate paragraphs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from electra_jax.corpus.duplicates import compute_signatures, group_signatures, merge_groups
from electra_jax.corpus.files.articles import Article
from electra_jax.corpus.nli.cleaning import COPY, REPEATED, TOO_SHORT, Paragraphs, clean_articles
from electra_jax.corpus.nli.segments import DUPLICATE_THRESHOLD, MIN_WORDS, hash_segments
from electra_jax.corpus.words import WordSequences

MAX_EXCERPT_STORIES = 4  # Text in more stories is boilerplate, and no evidence of an excerpt.
EXCERPT_FRACTION = 1 / 3
# A rewritten wire report has its words reordered, so its bigrams differ but its unigrams do not.
UNIGRAM_THRESHOLD = 0.65


@dataclass(frozen=True)
class Stories:
    paragraphs: Paragraphs
    paragraph_words: WordSequences
    article_story_ids: np.ndarray  # -1 where every paragraph of the story was dropped.

    def __len__(self) -> int:
        return int(self.article_story_ids.max()) + 1

    def get_ids(self, paragraph_ids: np.ndarray) -> np.ndarray:
        return self.article_story_ids[self.paragraphs.article_ids[paragraph_ids]]

    def find_premises(self) -> np.ndarray:
        """Return the ids of usable paragraphs that a usable one follows in the same article."""
        is_usable, articles = self.paragraphs.is_usable, self.paragraphs.article_ids
        return np.flatnonzero(is_usable[:-1] & is_usable[1:] & (articles[:-1] == articles[1:]))

    def build_summary(self) -> dict[str, Any]:
        unusable_count = int(np.sum(self.article_story_ids < 0))
        return {
            "articles": len(self.article_story_ids),
            "articles_without_prose": unusable_count,
            "reprints": len(self.article_story_ids) - unusable_count - len(self),
            "stories": len(self),
            "paragraphs": len(self.paragraphs.texts),
            "paragraphs_kept": int(self.paragraphs.is_usable.sum()),
            "dropped": self.paragraphs.count_dropped(),
            "trimmed": self.paragraphs.trim_counts,
            "pairs_supported": 2 * len(self.find_premises()),
        }

    def collect_story_words(self) -> WordSequences:
        rows = np.flatnonzero(self.paragraphs.is_usable)
        rows = rows[np.argsort(self.get_ids(rows), kind="stable")]
        boundaries = np.searchsorted(self.get_ids(rows), np.arange(len(self) + 1))
        return self.paragraph_words.take_rows(rows).merge_rows(boundaries)

    def iterate_articles(self, paragraph_mask: np.ndarray) -> Iterator[Article]:
        """Yield each article with its usable paragraphs that `paragraph_mask` selects."""
        rows = np.flatnonzero(paragraph_mask & self.paragraphs.is_usable)
        texts = self.paragraphs.iterate_texts(rows)
        article_ids, counts = np.unique(self.paragraphs.article_ids[rows], return_counts=True)
        for index, count in zip(article_ids.tolist(), counts.tolist(), strict=True):
            body = tuple(islice(texts, count))
            yield Article(self.paragraphs.sources[index], self.paragraphs.titles[index], body)


def find_stories(articles: Iterable[Article], language: str) -> Stories:
    paragraphs = clean_articles(articles, language)
    pa.default_memory_pool().release_unused()  # Arrow would retain the intermediate arrays' memory.
    texts = paragraphs.iterate_texts(np.arange(len(paragraphs.texts)))
    words, signatures, parents = hash_segments(texts, language)
    paragraphs.drop_rows(words.lengths < MIN_WORDS, TOO_SHORT)
    is_usable = paragraphs.is_usable[parents]
    # For each usable segment: its paragraph, its group of duplicates, and its article.
    parents = parents[is_usable]
    groups = group_signatures(signatures, DUPLICATE_THRESHOLD)[is_usable]
    article_ids = paragraphs.article_ids[parents]

    signatures = compute_signatures(words.merge_rows(paragraphs.article_offsets))
    stories = group_signatures(signatures, DUPLICATE_THRESHOLD)
    stories = merge_groups(stories, *_find_excerpts(stories[article_ids], groups))

    paragraphs.drop_rows(parents[_count_stories(stories[article_ids], groups) > 1], REPEATED)
    first_parents = np.full(len(is_usable), len(paragraphs.texts))
    np.minimum.at(first_parents, groups, parents)
    paragraphs.drop_rows(parents[first_parents[groups] < parents], COPY)

    rows = np.flatnonzero(paragraphs.is_usable)
    signatures = compute_signatures(words.take_rows(rows), use_bigrams=False)
    groups = group_signatures(signatures, UNIGRAM_THRESHOLD)
    article_ids = paragraphs.article_ids[rows]
    paragraphs.drop_rows(rows[_count_stories(stories[article_ids], groups) > 1], REPEATED)

    article_ids = paragraphs.article_ids[paragraphs.is_usable]
    nonempty, story_ids = np.unique(stories[article_ids]), np.full(len(stories), -1)
    story_ids[nonempty] = np.arange(len(nonempty))
    return Stories(paragraphs, words, story_ids[stories])


def _build_incidence_matrix(stories: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    shape = stories.max(initial=0) + 1, groups.max(initial=0) + 1
    return sparse.csr_array((np.ones(len(groups), bool), (stories, groups)), shape).astype(np.int32)


def _count_stories(stories: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each segment, the number of distinct `stories` in its entry of `groups`."""
    return np.bincount(_build_incidence_matrix(stories, groups).indices)[groups]


def _find_excerpts(stories: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of `stories` that share `EXCERPT_FRACTION` of the shorter one's segments."""
    is_rare = _count_stories(stories, groups) <= MAX_EXCERPT_STORIES
    incidence = _build_incidence_matrix(stories[is_rare], groups[is_rare])
    overlaps = (incidence @ incidence.T).tocoo()
    sizes = overlaps.diagonal()
    min_sizes = np.minimum(sizes[overlaps.row], sizes[overlaps.col])
    is_excerpt = (overlaps.data >= 2) & (overlaps.data >= EXCERPT_FRACTION * min_sizes)
    return overlaps.row[is_excerpt], overlaps.col[is_excerpt]
