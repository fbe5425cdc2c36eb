"""`corpus nli`, `corpus audit` and `corpus score-sheet`."""

import json
from typing import Annotated

from cyclopts import App, Parameter

from electra_jax.corpus.nli.settings import AuditSettings, NliSettings

DEFAULT_AUDIT_SETTINGS = AuditSettings()


def register(app: App, corpus: App) -> None:
    corpus.command(nli)
    corpus.command(audit)
    corpus.command(score_sheet)


def nli(
    articles: list[str], /, *, out: str, settings: Annotated[NliSettings, Parameter(name="*")]
) -> None:
    """Build a benchmark of paragraph pairs from news, with hard negatives and an audit.

    Args:
        articles: Files or directories of articles: JSONL, CSV, Parquet or text, plain or gzipped.
        out: The output directory.
    """
    from electra_jax.corpus.nli import report
    from electra_jax.corpus.nli.build import build_nli

    summary = build_nli(articles, out, settings)
    print(
        f"{summary['articles']:,} articles, {summary['stories']:,} distinct stories, "
        f"{summary['recipe']} recipe.\n"
    )
    tables = [report.build_cleaning_table(summary), report.build_size_table(summary)]
    print(report.format_markdown(tables))
    for variant, verdict in summary["verdicts"].items():
        print(f"\n{variant}: {verdict['text']}")
    print(f"\nWrote {out}. Its report.html shows the audit and the topics.")


def audit(
    *,
    train: str,
    test: str,
    valid: str | None = None,
    out: str | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    settings: Annotated[AuditSettings, Parameter(name="*")] = DEFAULT_AUDIT_SETTINGS,
) -> None:
    """Check any data set of labeled texts or pairs for shortcuts, leaks and conflicting labels.

    Args:
        train: The table that the lexical baselines are fitted on.
        test: The table that they are scored on.
        valid: A validation table, to check for leaks too.
        out: A directory for audit.json and report.html.
        as_json: Print JSON instead of tables.
    """
    from electra_jax.corpus.nli import report
    from electra_jax.corpus.nli.audit import audit_files

    result = audit_files(train, test, valid, out, settings)
    audits = {"accuracy": result}
    tables = [report.build_baseline_table(audits), report.build_leakage_table(audits)]
    text = f"{report.format_markdown(tables)}\n\nVerdict: {result['verdict']['text']}"
    print(json.dumps(result, indent=2) if as_json else text)


def score_sheet(sheets: list[str], /, *, benchmark: str, seed: int = 0) -> None:
    """Score a benchmark's labels against copies of its sheet.csv that annotators filled in.

    Args:
        sheets: One file for each annotator. Rows without an answer are skipped.
        benchmark: The output directory of `corpus nli`.
        seed: Has no effect: scoring is deterministic.
    """
    from electra_jax.corpus.nli import report
    from electra_jax.corpus.nli.sheet import score_sheets

    print(report.format_markdown(report.build_sheet_tables(score_sheets(sheets, benchmark))))
