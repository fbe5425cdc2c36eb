"""`corpus inspect`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from electra_jax.corpus.inspection.settings import InspectSettings

if TYPE_CHECKING:
    from electra_jax.corpus.inspection.measure import CorpusStatistics

# The fractions of documents, and of unknown subwords, from which a note is printed.
MIN_NOTED_FRACTION, MIN_NOTED_UNKNOWN_FRACTION = 0.1, 0.01


def register(app: App, corpus: App) -> None:
    corpus.command(inspect)


def inspect(
    *text: Annotated[str, Parameter(required=True)],
    settings: Annotated[InspectSettings | None, Parameter(name="*")] = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Measure pretraining text: its size, duplicates, templates and subwords per word.

    Args:
        text: Files or directories of text, JSONL, tables or Wikipedia dumps.
        as_json: Print JSON.
    """
    from electra_jax.corpus.inspection.measure import inspect_text

    stats = inspect_text(text, settings)
    is_trained = settings is None or settings.tokenizer is None
    print(json.dumps(asdict(stats), indent=2) if as_json else _format_stats(stats, is_trained))


def _format_stats(stats: "CorpusStatistics", is_trained: bool) -> str:
    detail = "trained on a sample" if is_trained else f"{stats.unknown_subword_share:.1%} unknown"
    sections = [
        f"Size               {stats.documents:,} documents, {stats.paragraphs:,} paragraphs, "
        f"{stats.words:,} words, {stats.characters:,} characters\n"
        f"Exact duplicates   {stats.duplicate_share:.1%} of documents, "
        f"{stats.duplicate_paragraph_share:.1%} of paragraphs\n"
        f"Near duplicates    {stats.near_duplicate_share:.1%} of documents, exact ones included\n"
        f"From templates     {stats.template_share:.1%} of documents, "
        f"{stats.template_text_share:.1%} of the text\n"
        f"Subwords per word  {stats.subwords_per_word:.2f} "
        f"(vocabulary of {stats.vocabulary_size:,}, {detail})"
    ]
    if stats.sampled_documents < stats.documents:
        sections.append(f"Percentages are estimated from {stats.sampled_documents:,} documents.")
    if stats.near_duplicate_share >= MIN_NOTED_FRACTION:
        sections.append("Many documents are duplicates, so the size overstates the distinct text.")
    if stats.template_share >= MIN_NOTED_FRACTION:
        sections.append(
            "Many documents follow templates, which are of little use for training. Remove them "
            f"if you can. A typical one:\n  {stats.template_example}"
        )
    if stats.unknown_subword_share >= MIN_NOTED_UNKNOWN_FRACTION:
        sections.append(
            "--tokenizer cannot encode all text. Train one with `electra-jax tokenizer`."
        )
    return "\n\n".join(sections)
