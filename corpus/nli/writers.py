"""Write a benchmark's tables and articles."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from electra_jax.common.storage import StoragePath, write_file_atomically
from electra_jax.corpus.files.articles import write_articles
from electra_jax.corpus.files.tables import write_table
from electra_jax.corpus.nli import output_files
from electra_jax.corpus.nli.cleaning import DROP_REASONS
from electra_jax.corpus.nli.pairing import SplitArrays
from electra_jax.corpus.nli.settings import SPLITS
from electra_jax.corpus.nli.stories import Stories
from electra_jax.corpus.nli.topics import Topics, compute_cosines

PROVENANCE_FIELDS = ("source", "paragraph", "story", "cluster")


def write_variant(
    directory: StoragePath, variant: SplitArrays, stories: Stories, topics: Topics
) -> None:
    for split, pairs in variant.items():
        sides = map(stories.paragraphs.iterate_texts, pairs[:, :2].T)
        rows = zip(*sides, pairs[:, 2].tolist(), strict=True)
        write_table(directory / f"{split}.csv", ("s1", "s2", "label"), rows)
    side_columns = (f"{side}_{field}" for side in ("s1", "s2") for field in PROVENANCE_FIELDS)
    columns = "split", "row", "label", *side_columns, "topic_cosine"
    provenance = _iterate_provenance(variant, stories, topics)
    write_table(directory / output_files.PROVENANCE_FILE, columns, provenance)


def write_pretraining_text(
    directory: StoragePath,
    stories: Stories,
    story_splits: np.ndarray,
    variants: Iterable[SplitArrays],
) -> dict[str, int]:
    """Write the paragraphs that are safe to pretrain on and the held-out ones; return counts."""
    is_usable = stories.paragraphs.is_usable
    split_indices = story_splits[stories.get_ids(np.arange(len(is_usable)))]
    is_train = is_usable & (split_indices == SPLITS.index("train"))
    initial_count = int(is_train.sum())
    # This removes paragraphs only with --as-published, which splits by pair and not by story.
    for variant in variants:
        for split in SPLITS[1:]:
            is_train[variant[split][:, :2]] = False
    write_articles(directory / output_files.TRAIN_ARTICLES_FILE, stories.iterate_articles(is_train))
    write_articles(directory / output_files.HELD_OUT_FILE, stories.iterate_articles(~is_train))
    return {
        "paragraphs": int(is_train.sum()),
        "words": int(stories.paragraph_words.lengths[is_train].sum()),
        "paragraphs_withheld": initial_count - int(is_train.sum()),
    }


def write_metadata(
    directory: StoragePath, stories: Stories, story_splits: np.ndarray, topics: Topics
) -> None:
    """Write each article's story, split and cluster, the dropped paragraphs and topic vectors."""
    paragraphs, story_ids = stories.paragraphs, stories.article_story_ids.tolist()
    rows = (
        (source, story, SPLITS[story_splits[story]], topics.clusters[story])
        if story >= 0
        else (source, "", "dropped", "")
        for source, story in zip(paragraphs.sources, story_ids, strict=True)
    )
    columns = "source", "story", "split", "cluster"
    write_table(directory / output_files.ARTICLES_FILE, columns, rows)

    ids = np.flatnonzero(~paragraphs.is_usable)
    reasons = [DROP_REASONS[reason_id] for reason_id in paragraphs.reason_ids[ids]]
    dropped = zip(*paragraphs.locate_rows(ids), reasons, paragraphs.iterate_texts(ids), strict=True)
    columns = "source", "paragraph", "reason", "text"
    write_table(directory / output_files.DROPPED_FILE, columns, dropped, for_spreadsheet=True)
    with write_file_atomically(directory / output_files.VECTORS_FILE) as temporary_path:
        np.save(temporary_path, topics.vectors)


def _iterate_provenance(variant: SplitArrays, stories: Stories, topics: Topics) -> Iterator[Any]:
    for split, pairs in variant.items():
        story_ids = stories.get_ids(pairs[:, :2])
        columns = [[split] * len(pairs), range(1, len(pairs) + 1), pairs[:, 2].tolist()]
        for side in (0, 1):
            columns += stories.paragraphs.locate_rows(pairs[:, side])
            columns += story_ids[:, side].tolist(), topics.clusters[story_ids[:, side]].tolist()
        cosines = compute_cosines(topics.vectors, *story_ids.T).astype(float).round(6)
        yield from zip(*columns, cosines.tolist(), strict=True)
