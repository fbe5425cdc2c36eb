"""The files of a benchmark directory."""

from typing import Any

from electra_jax.common.errors import UserError
from electra_jax.common.run_directory import check_format
from electra_jax.common.storage import PathLike, parse_path, read_json
from electra_jax.corpus.nli.settings import FORMAT_VERSION, SPLITS

VARIANT_DIRECTORIES = {"standard": "", "hard": "hard"}
TRAIN_ARTICLES_FILE, HELD_OUT_FILE = "train_articles.jsonl", "held_out_articles.jsonl"
ARTICLES_FILE, DROPPED_FILE, VECTORS_FILE = "articles.csv", "dropped.csv", "story_vectors.npy"
PROVENANCE_FILE, SHEET_FILE, SHEET_KEY_FILE = "provenance.csv", "sheet.csv", "sheet_key.csv"
AUDIT_FILE, CARD_FILE, REPORT_FILE = "audit.json", "README.md", "report.html"
SUMMARY_FILE = "summary.json"  # Written last, so it marks the benchmark as finished.
OUTPUT_NAMES = (
    *(f"{split}.csv" for split in SPLITS),
    *(PROVENANCE_FILE, "hard", TRAIN_ARTICLES_FILE, HELD_OUT_FILE, ARTICLES_FILE, DROPPED_FILE),
    *(VECTORS_FILE, SHEET_FILE, SHEET_KEY_FILE, AUDIT_FILE, CARD_FILE, REPORT_FILE, SUMMARY_FILE),
)


def read_summary(directory: PathLike) -> dict[str, Any]:
    if not (path := parse_path(directory) / SUMMARY_FILE).exists():
        raise UserError(f"{directory} has no finished benchmark. Pass the --out of `corpus nli`.")
    summary = read_json(path)
    check_format(summary.get("format"), FORMAT_VERSION, path)
    return summary
