"""Render audits, build summaries and annotation scores as report blocks and as Markdown."""

from collections.abc import Iterable, Mapping
from typing import Any

from electra_jax.common import reporting
from electra_jax.common.reporting import Block, DataTable, Heading, Paragraph, Plot, Verdict

Audits = Mapping[str, Mapping[str, Any]]  # By data set name, like "editions" in audit.json.


def build_audit_blocks(audits: Audits) -> list[Block]:
    examples = []
    for name, audit in audits.items():
        for splits, leak in audit["leakage"].items():
            examples += [[name, f"leak: {splits}", text] for text in leak["examples"]]
        examples += [[name, "conflict", " | ".join(p)] for p in audit["conflicts"]["examples"]]
    return [
        *build_verdicts(audits),
        Heading("Lexical baselines"),
        _plot_baselines(audits),
        build_baseline_table(audits),
        Heading("Leakage"),
        Paragraph("Rows that share a pair, a text or only a near-duplicate with an earlier split."),
        build_leakage_table(audits),
        *([DataTable(["data set", "problem", "example"], examples)] if examples else []),
    ]


def build_verdicts(audits: Audits) -> list[Verdict]:
    return [
        Verdict(_format_prefix(audits, name) + audit["verdict"]["text"], audit["verdict"]["good"])
        for name, audit in audits.items()
    ]


def build_baseline_table(audits: Audits) -> DataTable:
    rows = [
        [baseline, *(format_accuracy(audit["baselines"][baseline]) for audit in audits.values())]
        for baseline in next(iter(audits.values()))["baselines"]
    ]
    return DataTable(["baseline", *(f"{name} (95% interval)" for name in audits)], rows)


def build_leakage_table(audits: Audits) -> DataTable:
    keys = "rows", "same_pair", "exact", "near"
    rows = [
        [_format_prefix(audits, name) + splits, *(f"{leak[key]:,}" for key in keys)]
        for name, audit in audits.items()
        for splits, leak in audit["leakage"].items()
    ]
    return DataTable(["splits", "rows", "same pair", "same text", "near-duplicate only"], rows)


def build_size_table(summary: Mapping[str, Any]) -> DataTable:
    rows = [[name, *(f"{n:,}" for n in sizes.values())] for name, sizes in summary["pairs"].items()]
    return DataTable(["pairs", *summary["pairs"]["standard"]], rows)


def build_cleaning_table(summary: Mapping[str, Any]) -> DataTable:
    counts = {"read": summary["paragraphs"], "kept": summary["paragraphs_kept"]}
    for action in "dropped", "trimmed":
        counts |= {f"{action}: {reason}": count for reason, count in summary[action].items()}
    return DataTable(["paragraphs", "count"], [[name, f"{n:,}"] for name, n in counts.items()])


def build_topic_blocks(topics: Mapping[str, Any]) -> list[Block]:
    histogram, threshold = topics["random_pair_cosine"], topics["dissimilar_below"]
    figure, (axis,) = reporting.create_figure()
    axis.stairs([100 * fraction for fraction in histogram["shares"]], histogram["edges"], fill=True)
    axis.axvline(threshold, color="C3", linestyle="--")
    axis.set(xlabel="cosine of two random stories", ylabel="% of pairs")
    caption = (
        f"{histogram['similar_share']:.1%} of random story pairs reach cosine {threshold}. "
        f"{topics['rejection_rate']:.1%} of the sampled contradiction pairs were rejected, for "
        "reaching it or for sharing a cluster."
    )
    rows = [
        [index, f"{cluster['stories']:,}", ", ".join(cluster["words"])]
        for index, cluster in enumerate(topics["clusters"])
    ]
    table = DataTable(["cluster", "stories", "top words"], rows)
    return [Heading(f"Topics ({topics['method']})"), Plot(figure, caption), table]


def build_sheet_tables(scores: Mapping[str, Any]) -> list[DataTable]:
    neutral_count = sum(group["neutral"] for group in scores["precision"])
    total = scores["overall"] | {"edition": "all", "label": "all", "neutral": neutral_count}
    keys = ["edition", "label", "answers", "neutral"]
    rows = [
        [*map(group.get, keys), format_accuracy(group)] for group in [*scores["precision"], total]
    ]
    precision = DataTable(["variant", *keys[1:], "label confirmed"], rows)
    rows = []
    for pair in scores["agreement"]:
        kappa = "n/a" if pair["kappa"] is None else f"{pair['kappa']:.2f}"
        rows.append([" and ".join(pair["sheets"]), pair["rows"], f"{pair['same']:.1%}", kappa])
    agreement = DataTable(["sheets", "rows", "same answer", "Cohen's kappa"], rows)
    return [precision, agreement] if rows else [precision]


def format_accuracy(score: Mapping[str, float]) -> str:
    return f"{score['accuracy']:.1%} ({100 * score['low']:.1f}–{100 * score['high']:.1f})"


def format_markdown(blocks: Iterable[DataTable | Paragraph | Verdict]) -> str:
    """Format `blocks` as Markdown, with table cells padded so that they align in a terminal."""
    return "\n\n".join(_format_table(b) if isinstance(b, DataTable) else b.text for b in blocks)


def _format_table(table: DataTable) -> str:
    rows = [[str(cell) for cell in row] for row in [table.columns, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _format_prefix(audits: Audits, name: str) -> str:
    return f"{name}: " if len(audits) > 1 else ""


def _plot_baselines(audits: Audits) -> Plot:
    figure, (axis,) = reporting.create_figure()
    height = 0.8 / len(audits)
    for index, (name, audit) in enumerate(audits.items()):
        scores, keys = audit["baselines"], ("accuracy", "low", "high")
        accuracy, low, high = ([100 * score[key] for score in scores.values()] for key in keys)
        positions = [row - 0.4 + (index + 0.5) * height for row in range(len(scores))]
        axis.barh(positions, accuracy, height, label=name)
        axis.hlines(positions, low, high, color="black", linewidth=1)
        axis.axvline(100 * audit["chance"], color="grey", linestyle="--", linewidth=1)
        axis.set_yticks(range(len(scores)), list(scores))
    axis.set(xlabel="test accuracy, % (dashed: majority class)", xlim=(0, 100))
    axis.invert_yaxis()
    if len(audits) > 1:
        figure.legend(loc="outside upper right", ncols=len(audits), frameon=False)
    caption = (
        "Test accuracy of classifiers that use only lexical features, with 95% intervals. "
        "A model has learned more than these features only if it beats the best lexical baseline."
    )
    return Plot(figure, caption)
