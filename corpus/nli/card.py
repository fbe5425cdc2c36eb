"""Write a benchmark's data card and HTML report."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from electra_jax.common.reporting import DataTable, Heading, Paragraph, write_page
from electra_jax.common.storage import StoragePath, write_text
from electra_jax.corpus.nli import output_files, report

SPLIT_NOTES = {
    "default": "Stories were split before pairing, and the standard and hard pairs use the same "
    "split. No paragraph or near-duplicate of one is in two splits.",
    "as published": "As published, the standard pairs were shuffled and then split, so their "
    "splits share paragraphs. hard/ is split by story, but the standard training pairs contain "
    "paragraphs of its test pairs: score on hard/ only a model that was trained on hard/. "
    "train_articles.jsonl excludes every paragraph of a validation or test pair, but includes "
    "other paragraphs of the same stories.",
}


def write_card(directory: StoragePath, summary: Mapping[str, Any], audits: report.Audits) -> None:
    tables = report.build_baseline_table(audits), report.build_leakage_table(audits)
    template = files(__package__).joinpath("card.md").read_text(encoding="utf-8")
    card = template.format(
        **summary,
        sizes=report.format_markdown([report.build_size_table(summary)]),
        splits=SPLIT_NOTES[summary["recipe"]],
        audit=report.format_markdown([*report.build_verdicts(audits), *tables]),
        cleaning=report.format_markdown([report.build_cleaning_table(summary)]),
    )
    write_text(directory / output_files.CARD_FILE, card)


def write_report(
    directory: StoragePath, summary: Mapping[str, Any], audits: report.Audits, samples: list[Any]
) -> None:
    introduction = (
        f"From {summary['articles']:,} articles ({summary['stories']:,} distinct stories), by the "
        f"{summary['recipe']} recipe. Label 0 means that s2 is the paragraph after s1, and label 1 "
        f"that it is from another story. {SPLIT_NOTES[summary['recipe']]}"
    )
    blocks = [
        Paragraph(introduction),
        report.build_size_table(summary),
        *report.build_audit_blocks(audits),
        *(Heading("Sample training pairs"), DataTable(["variant", "label", "s1", "s2"], samples)),
        *(Heading("Cleaning"), report.build_cleaning_table(summary)),
        *report.build_topic_blocks(summary["topics"]),
    ]
    title = f"Paragraph pairs from news ({summary['language']})"
    write_page(directory / output_files.REPORT_FILE, title, blocks)
