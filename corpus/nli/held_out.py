"""Remove a benchmark's validation and test stories from other pretraining text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, islice, pairwise

import numpy as np

from electra_jax.common.logging import log_info
from electra_jax.common.storage import PathLike, download_if_remote, parse_path
from electra_jax.corpus.duplicates import DuplicateIndex, compute_signatures
from electra_jax.corpus.files.articles import Article, batch_articles, read_articles
from electra_jax.corpus.files.records import read_records
from electra_jax.corpus.ngrams import NGRAM_WEIGHT, NgramIndex
from electra_jax.corpus.nli import output_files
from electra_jax.corpus.nli.cleaning import REPEATED, clean_text
from electra_jax.corpus.nli.segments import DUPLICATE_THRESHOLD, MIN_WORDS, hash_segments
from electra_jax.corpus.nli.settings import SPLITS
from electra_jax.corpus.nli.stories import EXCERPT_FRACTION
from electra_jax.corpus.sentences import split_sentences
from electra_jax.corpus.words import WordSequences, split_words

CHARACTERS_PER_BATCH = 500_000
CONTEXT_CHARACTERS = 2_000


def exclude_held_out(articles: Iterable[Article], nli_directory: PathLike) -> Iterator[Article]:
    """Stream `articles` without the text that the benchmark in `nli_directory` holds out.

    A sentence is removed if it is a near-duplicate of held-out text, or overlaps a held-out word
    n-gram, which can span sentences, paragraphs and articles. A paragraph or an article is removed
    entirely if a third of it matches. Memory depends on the benchmark, not on `articles`.
    """
    held_out = HeldOutIndex(nli_directory)
    batches = chain(batch_articles(articles, CHARACTERS_PER_BATCH), [[]])
    previous_text, retained_count, character_count = "", 0, 0
    for batch, next_batch in pairwise(batches):
        next_text = " ".join(islice(_iterate_paragraphs(next_batch), NGRAM_WEIGHT))
        paragraphs = list(_iterate_paragraphs(batch))
        character_count += sum(map(len, paragraphs))
        for article in held_out.filter_batch(batch, previous_text, next_text[:CONTEXT_CHARACTERS]):
            retained_count += sum(map(len, article.paragraphs))
            yield article
        previous_text = " ".join([previous_text, *paragraphs[-NGRAM_WEIGHT:]])[-CONTEXT_CHARACTERS:]
    log_info(
        f"Removed {character_count - retained_count:,} of the extra text's {character_count:,} "
        "characters, which repeat the benchmark's held-out stories."
    )


class HeldOutIndex:
    """The n-grams and MinHash signatures of a benchmark's held-out text."""

    def __init__(self, nli_directory: PathLike) -> None:
        self.language = output_files.read_summary(nli_directory)["sentence_language"]
        path = parse_path(nli_directory) / output_files.HELD_OUT_FILE
        paragraphs = _iterate_paragraphs(read_articles([path]))
        _, signatures, _ = hash_segments(paragraphs, self.language)
        self.segments = DuplicateIndex(signatures, DUPLICATE_THRESHOLD)
        articles = chain(read_articles([path]), _read_dropped_paragraphs(nli_directory))
        self.ngrams = NgramIndex(
            list(_iterate_paragraphs(batch))
            for batch in batch_articles(articles, CHARACTERS_PER_BATCH)
        )

    def filter_batch(
        self, articles: Sequence[Article], previous_text: str, next_text: str
    ) -> Iterator[Article]:
        """Yield what remains of `articles`, which are between `previous_text` and `next_text`."""
        paragraphs = list(_iterate_paragraphs(articles))
        groups = [split_sentences(text, self.language) for text in paragraphs]
        sentences = list(chain.from_iterable(groups))
        offsets = np.cumsum([0, *map(len, groups)])
        counts = self.ngrams.count_matched_letters([previous_text, *sentences, next_text])
        matched, sizes = counts[0][1:-1], counts[1][1:-1]

        words = split_words(map(clean_text, sentences))
        is_copy = self._match_segments(words)
        is_copy |= np.repeat(self._match_segments(words.merge_rows(offsets)), np.diff(offsets))
        matched = np.where(is_copy, sizes, matched)

        is_clean = matched == 0
        article_offsets = np.cumsum([0, *(len(article.paragraphs) for article in articles)])
        for boundaries in offsets, offsets[article_offsets]:
            matched_sums, size_sums = (
                np.diff(np.append(0, np.cumsum(values))[boundaries]) for values in (matched, sizes)
            )
            is_clean &= np.repeat(matched_sums <= EXCERPT_FRACTION * size_sums, np.diff(boundaries))

        remainders = (
            text if mask.all() else " ".join(compress(group, mask))
            for text, group, mask in zip(
                paragraphs, groups, np.split(is_clean, offsets[1:-1]), strict=False
            )
        )
        for article in articles:
            if remaining := tuple(filter(None, islice(remainders, len(article.paragraphs)))):
                yield replace(article, paragraphs=remaining)

    def _match_segments(self, words: WordSequences) -> np.ndarray:
        is_matched = self.segments.match_signatures(compute_signatures(words))
        return is_matched & (words.lengths >= MIN_WORDS)


def _iterate_paragraphs(articles: Iterable[Article]) -> Iterator[str]:
    return (text for article in articles for text in article.paragraphs)


def _read_dropped_paragraphs(nli_directory: PathLike) -> Iterator[Article]:
    """Yield what cleaning dropped from held-out stories, except text that other stories share."""
    articles, dropped = (
        read_records(download_if_remote(parse_path(nli_directory) / name))
        for name in (output_files.ARTICLES_FILE, output_files.DROPPED_FILE)
    )
    # dropped.csv escapes a leading formula character with an apostrophe.
    sources = {row["source"].lstrip("'") for _, row in articles if row["split"] in SPLITS[1:]}
    for _, row in dropped:
        if row["source"].lstrip("'") in sources and row["reason"] != REPEATED:
            yield Article(row["source"], "", (row["text"],))
