"""`corpus nli`: build a benchmark's standard and hard variants ("editions" in stored files)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from electra_jax.common.errors import UserError
from electra_jax.common.logging import log_info
from electra_jax.common.run_directory import lock_output_directory, read_stored_settings
from electra_jax.common.storage import PathLike, StoragePath, write_json
from electra_jax.corpus.files.articles import check_text_column, read_articles
from electra_jax.corpus.nli import output_files, pairing, writers
from electra_jax.corpus.nli.audit import Audit, audit_pairs
from electra_jax.corpus.nli.card import write_card, write_report
from electra_jax.corpus.nli.settings import FORMAT_VERSION, LABEL_NAMES, AuditSettings, NliSettings
from electra_jax.corpus.nli.sheet import write_sheet
from electra_jax.corpus.nli.stories import Stories, find_stories
from electra_jax.corpus.nli.topics import MAX_NEGATIVE_COSINE, fit_topics

SAMPLES_PER_LABEL = 2


def build_nli(articles: Sequence[PathLike], out: PathLike, settings: NliSettings) -> dict[str, Any]:
    """Build a benchmark of labeled paragraph pairs from news articles.

    Args:
        articles: Files or directories of articles.
        out: The output directory. A finished benchmark there is not rebuilt.
        settings: The language, size and recipe.

    Returns:
        The contents of `summary.json`.

    Raises:
        UserError: `articles` is unreadable or too small, or `out` has a different run.
    """
    # An existing run keeps its topic model, even if the default differs.
    default_topics = "doc2vec" if settings.as_published else "lsa"
    stored_topics = read_stored_settings(out).get("topics", default_topics)
    settings = replace(settings, topics=settings.topics or stored_topics)
    inputs, outputs = {"ARTICLES": articles}, output_files.OUTPUT_NAMES
    with lock_output_directory(out, "corpus nli", settings, inputs, outputs) as directory:
        if not (summary_path := directory / output_files.SUMMARY_FILE).exists():
            # The thread count changes floating-point rounding, and with it the selected pairs.
            with threadpool_limits(1):
                write_json(summary_path, _write_benchmark(articles, directory, settings))
        return output_files.read_summary(directory)


def _write_benchmark(
    articles: Sequence[PathLike], directory: StoragePath, settings: NliSettings
) -> dict[str, Any]:
    # Separate generators, so that the story split does not depend on --topics or --pairs.
    split_rng, topic_rng, rng = np.random.default_rng(settings.seed).spawn(3)
    language = settings.base_language
    check_text_column(articles, settings.text_column)
    log_info("Cleaning the articles and finding reprints.")
    stories = find_stories(read_articles(articles, settings.text_column), language)
    pair_count = pairing.resolve_pair_count(stories, settings)
    story_splits = pairing.split_stories(stories, split_rng)
    premises = pairing.sample_premises(stories, story_splits, pair_count // 2, split_rng)

    log_info(f"Finding the topics of {len(stories):,} stories.")
    assert settings.topics
    topics = fit_topics(stories.collect_story_words(), language, settings.topics, topic_rng)
    builder = pairing.PairBuilder(stories, topics, rng)
    variants = {
        "standard": builder.build_published(premises)
        if settings.as_published
        else builder.build_standard(premises, story_splits),
        "hard": builder.build_hard(premises),
    }
    if not all(map(len, variants["hard"].values())):
        raise UserError(
            f"With {pair_count:,} pairs, one split of hard/ would be empty. "
            "Add articles, or increase --pairs."
        )

    log_info("Auditing the standard and the hard pairs.")
    audits = {
        name: _audit_variant(splits, stories, settings.seed) for name, splits in variants.items()
    }
    recipe = "as published" if settings.as_published else "default"
    header = {"format": FORMAT_VERSION, "recipe": recipe}
    write_json(directory / output_files.AUDIT_FILE, header | {"editions": audits})
    for name, subdirectory in output_files.VARIANT_DIRECTORIES.items():
        writers.write_variant(directory / subdirectory, variants[name], stories, topics)
    writers.write_metadata(directory, stories, story_splits, topics)
    text_counts = writers.write_pretraining_text(
        directory, stories, story_splits, variants.values()
    )
    test_pairs = {name: variant["test"] for name, variant in variants.items()}
    write_sheet(directory, test_pairs, stories.paragraphs, rng)

    rejection_rate = builder.rejected_count / builder.sampled_count
    rejections = {"dissimilar_below": MAX_NEGATIVE_COSINE, "rejection_rate": rejection_rate}
    summary: dict[str, Any] = {
        **header,
        "language": settings.language,
        "sentence_language": language,
        "seed": settings.seed,
        **stories.build_summary(),
        "pairs": {name: audit["rows"] for name, audit in audits.items()},
        "hard_share": sum(audits["hard"]["rows"].values()) / pair_count,
        "floors": {name: audit["floor"] for name, audit in audits.items()},
        "verdicts": {name: audit["verdict"] for name, audit in audits.items()},
        "pretraining_text": text_counts,
        "topics": rejections | topics.summary,
    }
    samples = [
        [name, label, *stories.paragraphs.iterate_texts(pair[:2])]
        for name, variant in variants.items()
        for label in LABEL_NAMES
        for pair in variant["train"][variant["train"][:, 2] == label][:SAMPLES_PER_LABEL]
    ]
    write_card(directory, summary, audits)
    write_report(directory, summary, audits, samples)
    return summary


def _audit_variant(variant: pairing.SplitArrays, stories: Stories, seed: int) -> Audit:
    paragraph_ids = np.unique(np.concatenate([pairs[:, :2] for pairs in variant.values()]))
    splits = {
        split: np.column_stack([np.searchsorted(paragraph_ids, pairs[:, :2]), pairs[:, 2]])
        for split, pairs in variant.items()
    }
    texts = list(stories.paragraphs.iterate_texts(paragraph_ids))
    return audit_pairs(texts, splits, ["0", "1"], AuditSettings(seed=seed))
